#pragma once

#include "ir/program.h"

namespace tenon::device {

/// What a plan must respect in the memory of a back end that was written for ggml's allocator.
class ForeignRules {
public:
    /// Such a back end may run this many neighbouring ops as one kernel, which writes the last one's result while it
    /// still reads the first one's inputs.
    static constexpr int32_t longest_fusion = 8;
    /// Its products may read this many bytes past a matrix, and would spread a NaN that they found there.
    static constexpr int64_t overread = 512;

    virtual ~ForeignRules() = default;

    /// At least the operand's extent: kernels may read padding after it, or keep their scratch there.
    virtual int64_t bytes_for(const ir::Program& program, const ir::Op& op, ir::TensorId operand) const = 0;
    virtual bool works_in_place(const ir::Program& program, const ir::Op& op) const = 0;
};

}  // namespace tenon::device
