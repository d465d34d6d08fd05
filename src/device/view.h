#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "ir/program.h"

namespace tenon::device {

/// A tensor bound to host memory.
struct View : ir::Layout {
    /// Null for an absent input.
    std::byte* data = nullptr;

    explicit operator bool() const { return data != nullptr; }

    template <class T = std::byte>
    T* row(int64_t i1, int64_t i2, int64_t i3) const {
        return reinterpret_cast<T*>(data + i1 * strides[1] + i2 * strides[2] + i3 * strides[3]);
    }

    /// Counts rows through axes 1, 2 and 3.
    template <class T = std::byte>
    T* row(int64_t index) const {
        return reinterpret_cast<T*>(data + row_offset(index));
    }
};

/// The address of each of a Program's buffers.
using Addresses = std::span<std::byte* const>;

inline View view_of(const ir::Program& program, ir::TensorId id, Addresses addresses) {
    if (id == ir::none) return {};
    const ir::Tensor& tensor = program.tensors[id];
    std::byte* const base = addresses[tensor.buffer];
    return {tensor, base != nullptr ? base + tensor.offset : nullptr};
}

struct Operands {
    std::array<View, ir::max_inputs> in;
    View out;
};

inline Operands operands_of(const ir::Program& program, const ir::Op& op, Addresses addresses) {
    Operands operands;
    for (int i = 0; i < ir::max_inputs; ++i) operands.in[i] = view_of(program, op.inputs[i], addresses);
    operands.out = view_of(program, op.output, addresses);
    return operands;
}

}  // namespace tenon::device
