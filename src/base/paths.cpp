#include "base/paths.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>

namespace tenon {

std::string parent_folder(const std::string& path) {
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return ".";
    return path.substr(0, slash == 0 ? 1 : slash);
}

std::string file_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

std::vector<std::string> names_in(const std::string& folder) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
    while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    std::ranges::sort(names);
    return names;
}

std::optional<std::string> link_target(const std::string& path) {
    char target[PATH_MAX];
    const ssize_t length = readlink(path.c_str(), target, sizeof target);
    if (length <= 0) return std::nullopt;
    return (target[0] == '/' ? "" : parent_folder(path) + "/") + std::string(target, length);
}

}  // namespace tenon
