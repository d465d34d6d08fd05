#pragma once

#include "ir/ops/input.h"

// Ops that move elements.
namespace tenon::ir {

/// Copies elements in order, axis 0 fastest, into a tensor of any type and shape with as many.
/// Conversion to an integer type drops the fraction.
struct Copy {
    static constexpr std::string_view name = "copy";

    TensorType output;

    TensorType result(const Input& x) const;
    bool operator==(const Copy&) const = default;
};

/// Tiles the input to a larger shape.
struct Repeat {
    static constexpr std::string_view name = "repeat";

    Shape shape;

    TensorType result(const Input& x) const;
};

/// Joins two tensors along an axis.
struct Concat {
    static constexpr std::string_view name = "concat";

    int32_t axis;

    TensorType result(const Input& a, const Input& b) const;
};

/// Row (i, j, k) of the result is row (indices[i, j, k], j, k) of `table`, as f32 unless the table is i32.
struct GetRows {
    static constexpr std::string_view name = "get_rows";

    TensorType result(const Input& table, const Input& indices) const;
};

/// Stores row (i, j, k) of `values` as row (indices[i, j, k], j, k) of `table`, with `indices` repeated along j and k.
/// The output is the table itself. If an index occurs twice, that row is unspecified.
struct SetRows {
    static constexpr std::string_view name = "set_rows";

    TensorType result(const Input& values, const Input& indices, const Input& table) const;
};

/// `base` with `patch` stored in, or added to, a window of it.
struct Insert {
    static constexpr std::string_view name = "insert";

    /// The window has the shape of `patch`. These are its strides along axes 1 to 3 and its start, in bytes of the
    /// output, whose elements must be dense.
    std::array<int64_t, 3> strides;
    int64_t offset;
    bool add;

    TensorType result(const Input& base, const Input& patch) const;
    bool operator==(const Insert&) const = default;
};

enum class PadMode : int32_t {
    zeros,
    /// Continues from the far end.
    circular,
    /// Mirrors about the end element, which is not repeated.
    reflect,
};

/// Extends each axis at both ends. A negative amount crops.
struct Pad {
    static constexpr std::string_view name = "pad";

    std::array<int32_t, max_dims> before;
    std::array<int32_t, max_dims> after;
    PadMode mode;

    TensorType result(const Input& x) const;
};

/// Moves elements towards higher indices along each axis, wrapping round.
struct Roll {
    static constexpr std::string_view name = "roll";

    std::array<int32_t, max_dims> shifts;

    TensorType result(const Input& x) const { return x; }
};

}  // namespace tenon::ir
