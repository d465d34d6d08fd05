#pragma once

#include <string>

namespace tenon::models {

/// Asks the hub, briefly, for the same model as GGUF: in the repository itself, or else in the most downloaded one that
/// says it is a quantisation of it. Gives a MODEL argument, or nothing if there is none or no answer.
std::string find_gguf_on_hub(const std::string& repository);

}  // namespace tenon::models
