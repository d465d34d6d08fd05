#pragma once

#include <stddef.h>

#include "backends/hexagon/dsp/kernels.h"
#include "backends/hexagon/dsp/team.h"

namespace tenon::hexagon::dsp {

/// Zeroed memory that is aligned for vectors, to be given to `free`. Null if there is none.
void* allocate_zeros(uint64_t bytes);

/// A Program that has been verified and bound to the DSP's addresses. Starts as zeros.
class Program {
public:
    /// Copies the message before reading it. Whatever the outcome, `release` must follow in the end.
    wire::Reply load(const void* message, size_t size);
    void release();

    uint64_t workspace_bytes() const { return workspace_bytes_; }

    /// Wakes the team once. It works through all the ops, meeting between them.
    wire::Reply run(Team& team, const Run& run);

private:
    struct Phase {
        Call call;
        Kernel* kernel;
        uint32_t items;
        uint32_t op;
    };

    void add_phases(const wire::Op& op, uint32_t index);
    void work(Team& team, uint32_t member);

    char* message_;
    const wire::Buffer* buffers_;
    char** addresses_;
    uint32_t attached_;
    View* views_;
    Phase* phases_;
    uint32_t phase_count_;
    uint64_t workspace_bytes_;

    Run run_;
    /// The op that met a bad index in this run, or wire::none.
    uint32_t failed_op_;
};

}  // namespace tenon::hexagon::dsp
