#pragma once

#include <span>
#include <vector>

#include "ir/program.h"

namespace tenon::compile {

/// Which ops read each tensor, and how often each buffer is touched.
class Dataflow {
public:
    explicit Dataflow(const ir::Program& program);

    /// Indices of ops, ascending. An op that reads the tensor twice is listed twice.
    std::span<const int32_t> readers(ir::TensorId tensor) const {
        return std::span(readers_).subspan(first_reader_[tensor], first_reader_[tensor + 1] - first_reader_[tensor]);
    }

    /// How often ops name the buffer's tensors, as inputs or outputs.
    int32_t touches(ir::BufferId buffer) const { return touches_[buffer]; }
    int32_t earliest_reader(ir::BufferId buffer) const { return earliest_reader_[buffer]; }

    /// Whether nothing but its one writer and its `readers` can see the tensor: no view, no client.
    bool is_private(ir::TensorId tensor) const;

    /// The one op that can see the tensor, if it is private and read once.
    int32_t sole_reader(ir::TensorId tensor) const {
        return is_private(tensor) && readers(tensor).size() == 1 ? readers(tensor)[0] : ir::none;
    }

    /// `is_private` for results that each have one reader, and of which one may have been written over another.
    bool are_private(std::span<const ir::TensorId> chain) const;

    /// The one op that can see a dense result, if that takes all of it as its first input, in any shape.
    int32_t reshaping_reader(ir::TensorId tensor) const;

    /// Whether one op writes bytes that the other reads or writes, so that their order matters.
    bool conflict(const ir::Op& a, const ir::Op& b) const;

    bool overlap(ir::TensorId a, ir::TensorId b) const;

private:
    const ir::Program& program_;
    std::vector<int32_t> first_reader_;
    std::vector<int32_t> readers_;
    /// For each buffer.
    std::vector<int32_t> touches_;
    std::vector<int32_t> earliest_reader_;
};

}  // namespace tenon::compile
