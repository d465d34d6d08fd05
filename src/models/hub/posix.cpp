#include "models/hub/posix.h"

#include <sys/stat.h>

#include <cerrno>

namespace tenon::models {

std::optional<uint64_t> file_size(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return status.st_size;
}

bool is_folder(const std::string& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void create_folders(const std::string& path) {
    for (size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        const std::string folder = path.substr(0, end);
        if (is_folder(folder) || mkdir(folder.c_str(), 0777) == 0) continue;
        // Another process may have just made it.
        if (errno != EEXIST || !is_folder(folder)) fail_on_file("create the folder", folder);
    }
}

}  // namespace tenon::models
