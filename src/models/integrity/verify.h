#pragma once

#include <functional>
#include <string>
#include <vector>

#include "models/checkpoint/checkpoint.h"

namespace tenon::models {

struct Fault {
    std::string file;
    std::string tensor;   ///< the first that is affected; empty if the fault is the file's
    std::string message;  ///< a sentence that names both
};

/// Called with the bytes of tensors read, and to be read. It may throw.
using VerifyProgress = std::function<void(uint64_t done, uint64_t total)>;

/// Reads every tensor of a checkpoint from `read_checkpoint`, a megabyte at a time. Finds files that are too short or
/// too long, weights and scales that are not finite, and zeros in place of data.
std::vector<Fault> verify(Checkpoint& checkpoint, const VerifyProgress& progress = {});

}  // namespace tenon::models
