#pragma once

#include "cli/launch/passed_flags.h"
#include "models/checkpoint/checkpoint.h"

namespace tenon::cli {

struct LlamaRun {
    const models::Checkpoint& checkpoint;
    /// Whether the file came from a folder, which may have settings that llama.cpp ignores.
    bool is_converted;
    bool is_server;
    bool sees_gpu;
};

/// Adds the context and the offload that fit, unless the user has chosen them, and says what it chose.
void fit_to_memory(PassedFlags& flags, const LlamaRun& run);

}  // namespace tenon::cli
