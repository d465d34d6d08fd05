#pragma once

#include <string>
#include <vector>

namespace tenon::python {

/// Of a package's libraries, which it has not loaded yet, makes Tenon answer for those that are ggml's. Returns whether
/// there are any. Throws if their release is not served, if another has ggml inside it, or if it is too late.
bool stand_in_for(const std::string& package, const std::vector<std::string>& libraries);

}  // namespace tenon::python
