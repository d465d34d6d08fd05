#include "models/hub/posix.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace tenon::models {

void fail_on_file(std::string_view action, const std::string& path) {
    fail("cannot {} {}: {}", action, path, std::strerror(errno));
}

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

std::string parent_folder(const std::string& path) {
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return ".";
    return path.substr(0, slash == 0 ? 1 : slash);
}

void write_all(int descriptor, std::string_view bytes, const std::string& path) {
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) fail_on_file("write", path);
        bytes.remove_prefix(written);
    }
}

}  // namespace tenon::models
