#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// Questions to the file system in which something missing is an answer, and no error.
namespace tenon {

namespace fs = std::filesystem;

/// In order. None if the folder cannot be read.
std::vector<std::string> names_in(const fs::path& folder);

/// The size of a regular file, following links; nothing for anything else.
std::optional<uint64_t> size_of_file(const fs::path& path);

/// Where a symbolic link points, whether or not anything is there; nothing if the path is no link.
std::optional<std::string> link_target(const fs::path& path);

bool is_folder(const fs::path& path);

/// With its parents. Throws an Error.
void create_folders(const fs::path& path);

}  // namespace tenon
