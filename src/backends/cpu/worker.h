#pragma once

#include <memory>

#include "backends/cpu/rotation_cache.h"
#include "base/trace.h"
#include "device/device.h"

namespace tenon::cpu {

class Phase;

/// What one thread has to itself.
struct alignas(64) Worker {
    const device::RunOptions* options = nullptr;
    /// How many threads share the run.
    int threads = 1;

    /// At least Phase::workspace_bytes, aligned to a page.
    std::byte* workspace = nullptr;
    /// The phase that last used the workspace, and its own note of what it left there.
    const Phase* phase = nullptr;
    int64_t holding = nothing;
    static constexpr int64_t nothing = -1;

    RotationCache rotations;
    /// Of the present run, if it is traced.
    std::vector<TraceEvent> events;

    void start(const Phase* next) {
        phase = next;
        holding = nothing;
    }

    float* floats() const { return reinterpret_cast<float*>(workspace); }

    void reserve(int64_t bytes) {
        if (bytes <= (memory_ ? static_cast<int64_t>(memory_->size()) : 0)) return;
        memory_ = device::host_memory().allocate(static_cast<size_t>(bytes));
        workspace = memory_->base();
    }

private:
    std::unique_ptr<device::Memory> memory_;
};

}  // namespace tenon::cpu
