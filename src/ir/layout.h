#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "types/type.h"

namespace tenon::ir {

inline constexpr int max_dims = 4;

/// Elements along each axis, fastest first: a row has `shape[0]` elements.
using Shape = std::array<int64_t, max_dims>;

/// Bytes between neighbours along each axis; along axis 0, between blocks.
using Strides = std::array<int64_t, max_dims>;

/// What a tensor holds, apart from where.
struct TensorType {
    Type type;
    Shape shape;

    int64_t elements() const { return shape[0] * rows(); }
    int64_t rows() const { return shape[1] * shape[2] * shape[3]; }
    bool empty() const { return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0; }
    bool operator==(const TensorType&) const = default;
};

/// How a tensor's elements lie in memory, relative to the first.
struct Layout : TensorType {
    Strides strides;

    static Layout dense(const TensorType& tensor);

    /// Bytes from the first element to the end of the last.
    int64_t extent() const;
    bool has_dense_rows() const;
    bool is_dense() const;

    /// The byte offset of a row, counting rows through axes 1, 2 and 3.
    int64_t row_offset(int64_t row) const {
        if (row < shape[1]) return row * strides[1];
        const int64_t matrix = row / shape[1];
        return row % shape[1] * strides[1] + matrix % shape[2] * strides[2] + matrix / shape[2] * strides[3];
    }

    bool operator==(const Layout&) const = default;
};

/// For example "f32[576, 12]".
std::string describe(const TensorType& tensor);

}  // namespace tenon::ir
