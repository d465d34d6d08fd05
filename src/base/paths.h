#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tenon {

/// What comes before the last slash, or "." if there is none.
std::string parent_folder(const std::string& path);

/// What comes after it.
std::string file_name(const std::string& path);

/// The names in a folder in order, without "." and "..". None if it cannot be read.
std::vector<std::string> names_in(const std::string& folder);

/// Where a symbolic link points, whether or not anything is there; nothing if the path is no link.
std::optional<std::string> link_target(const std::string& path);

}  // namespace tenon
