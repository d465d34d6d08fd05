#pragma once

#include "cli/launch/passed_flags.h"
#include "cli/launch/programs.h"
#include "models/checkpoint/checkpoint.h"

namespace tenon::cli {

/// Adds the context and the offload that fit, unless the user has chosen them, and says what it chose. `converted` is
/// for a file that came from a folder, which may have settings that llama.cpp ignores.
void fit_to_memory(PassedFlags& flags, const Program& program, const models::Checkpoint& checkpoint, bool converted);

}  // namespace tenon::cli
