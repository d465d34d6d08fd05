#pragma once

#include <string>

namespace tenon {

/// The path of a file in the folder of the library, or program, that this code is linked into.
std::string beside_library(const char* name);

}  // namespace tenon
