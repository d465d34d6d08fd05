#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/paths.h"

namespace tenon::models {

/// The size of a regular file, following links; nothing for anything else.
std::optional<uint64_t> file_size(const std::string& path);

bool is_folder(const std::string& path);
void create_folders(const std::string& path);

}  // namespace tenon::models
