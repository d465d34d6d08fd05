#pragma once

#include <optional>

#include "models/memory/use.h"
#include "models/model_file.h"
#include "models/placement.h"
#include "models/session_options.h"

namespace tenon::models {

/// What Session::memory would give, to the byte, without loading or allocating anything.
MemoryUse plan_memory(const ModelFile& file, const Placement& placement, const SessionOptions& options);

struct Fit {
    int64_t context = 0;     ///< 0 if not even one token fits
    uint64_t shortfall = 0;  ///< the bytes that one token lacks
};

/// The largest context, up to that of the options, whose plan takes at most `bytes` on all devices together.
Fit fit_context(const ModelFile& file, const Placement& placement, const SessionOptions& options, uint64_t bytes);

/// The most layers, up to those of the placement, with which each GPU's share and `spare` bytes are within its free
/// memory.
int64_t fit_layers(const ModelFile& file, Placement placement, const SessionOptions& options, uint64_t spare = 0);

/// The largest context, up to that of the options, that leaves `spare` bytes and a tenth of each kind of memory free.
/// It is 0 if none does.
int64_t fit_context_to_machine(const ModelFile& file, const Placement& placement, const SessionOptions& options,
                               uint64_t spare);

/// The same on the CPU, for a model of any architecture. It counts the files, and a KV cache
/// in which every layer keeps every token.
int64_t estimate_context(const Checkpoint& checkpoint, const SessionOptions& options, uint64_t spare);

/// Options for a context that is given, or else the largest within a budget, or else the usual one. Throws if none is
/// within the budget.
SessionOptions choose_context(const ModelFile& file, const Placement& placement, SessionOptions options,
                              std::optional<int64_t> context, std::optional<uint64_t> budget);

/// Throws OutOfMemory, naming the largest context that fits, unless the plan is within what the system, the control
/// group, the address-space limit and the device have free. Returns how many of the threads the address space
/// then has room for; results do not depend on that.
[[nodiscard]] int require_memory(const ModelFile& file, const Placement& placement, const SessionOptions& options);

/// "1,234.5 MiB"
std::string in_mebibytes(uint64_t bytes);

}  // namespace tenon::models
