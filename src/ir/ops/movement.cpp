#include "ir/ops/movement.h"

#include <algorithm>

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {

TensorType Copy::result(const Input& x) const {
    require(type_from_id(static_cast<int>(output.type)).has_value(), "there is no type {}",
            static_cast<int>(output.type));
    const int64_t count = product(output.shape[0], output.shape[1], output.shape[2], output.shape[3]);
    require(x.elements() == count, "{} has {} elements, but the destination {} has {}", x, x.elements(), output, count);
    return output;
}

TensorType Repeat::result(const Input& x) const {
    const TensorType out{x.type, shape};
    require(tiles(x, out), "{} cannot be repeated to {}", x, out);
    return out;
}

TensorType Concat::result(const Input& a, const Input& b) const {
    require(axis >= 0 && axis < max_dims, "there is no axis {}", axis);
    TensorType out = a;
    out.shape[axis] = b.shape[axis];
    require(out == b, "{} and {} may differ only along axis {}", a, b, axis);
    out.shape[axis] = sum(a.shape[axis], b.shape[axis]);
    return out;
}

TensorType GetRows::result(const Input& table, const Input& indices) const {
    require_type(indices, Type::i32, "the indices");
    require(indices.shape == Shape{indices.shape[0], table.shape[2], table.shape[3], 1},
            "{} needs a row of indices for each of its matrices, not {}", table, indices);
    return {table.type == Type::i32 ? Type::i32 : Type::f32,
            {table.shape[0], indices.shape[0], table.shape[2], table.shape[3]}};
}

TensorType SetRows::result(const Input& values, const Input& indices, const Input& table) const {
    require(values.type == Type::f32 || values.type == Type::f16 || values.type == Type::bf16,
            "the values must be f32, f16 or bf16, not {}", values);
    require(indices.type == Type::i32 || indices.type == Type::i64, "the indices must be i32 or i64, not {}", indices);
    require(values.shape == Shape{table.shape[0], values.shape[1], table.shape[2], table.shape[3]},
            "{} and the destination {} may differ only along axis 1", values, table);
    require(indices.shape[0] == values.shape[1] && divides(indices.shape[1], values.shape[2]) &&
                divides(indices.shape[2], values.shape[3]) && indices.shape[3] == 1,
            "{} needs an index for each row, not {}", values, indices);
    return table;
}

TensorType Insert::result(const Input& base, const Input& patch) const {
    require_type(patch, base.type, "the patch, like the base,");
    if (patch.empty()) return base;
    const int64_t element = info(base.type).block_bytes;
    const int64_t size = row_bytes(base.type, base.elements());
    // Counting down what is left cannot overflow.
    bool fits = offset >= 0 && offset <= size && offset % element == 0;
    int64_t room = fits ? size - offset - row_bytes(patch.type, patch.shape[0]) : -1;
    for (int axis = 1; axis < max_dims && fits && room >= 0; ++axis) {
        const int64_t steps = patch.shape[axis] - 1;
        const int64_t stride = strides[axis - 1];
        fits = steps == 0 || (stride >= 0 && stride % element == 0 && stride <= room / steps);
        if (fits) room -= steps * stride;
    }
    require(fits && room >= 0, "{} at byte {} with strides {}, {} and {} does not lie on elements of {}", patch, offset,
            strides[0], strides[1], strides[2], base);
    return base;
}

TensorType Pad::result(const Input& x) const {
    require(mode >= PadMode::zeros && mode <= PadMode::reflect, "there is no mode {}", static_cast<int>(mode));
    TensorType out = x;
    for (int axis = 0; axis < max_dims; ++axis) {
        const int64_t length = x.shape[axis];
        out.shape[axis] = sum(length, before[axis], after[axis]);
        const int64_t most = std::max(before[axis], after[axis]);
        const bool has_source = most <= 0 || mode == PadMode::zeros || length > (mode == PadMode::reflect ? most : 0);
        require(out.shape[axis] >= 0 && has_source, "axis {} of {} is too short to pad by {} and {}", axis, x,
                before[axis], after[axis]);
    }
    return out;
}

}  // namespace tenon::ir
