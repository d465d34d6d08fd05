#include "base/folders.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {

std::vector<std::string> names_in(const fs::path& folder) {
    std::vector<std::string> names;
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

std::optional<uint64_t> size_of_file(const fs::path& path) {
    std::error_code absent;
    const uint64_t size = fs::file_size(path, absent);
    return absent ? std::nullopt : std::optional(size);
}

std::optional<std::string> link_target(const fs::path& path) {
    std::error_code absent;
    const fs::path target = fs::read_symlink(path, absent);
    return absent ? std::nullopt : std::optional<std::string>(path.parent_path() / target);
}

bool is_folder(const fs::path& path) {
    std::error_code absent;
    return fs::is_directory(path, absent);
}

void create_folders(const fs::path& path) {
    std::error_code error;
    fs::create_directories(path, error);
    if (error) fail("cannot create the folder {}: {}", path.string(), error.message());
}

}  // namespace tenon
