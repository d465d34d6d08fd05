#pragma once

#include <string>

namespace tenon::cli {

/// The text of a file, or of stdin for "-". Warns if it is unlikely to be what its writer saw.
std::string read_prompt_file(const std::string& path);

}  // namespace tenon::cli
