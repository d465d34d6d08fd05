#pragma once

#include <string_view>

namespace tenon::cli {

/// From now on stdin comes through a relay, which puts `last_line` before its end, and lets no line through until
/// this process has asked for one and has nothing else to do: llama-cli hangs if it is told to exit before its
/// inference thread has first run.
void relay_input_and_end_with(std::string_view last_line);

}  // namespace tenon::cli
