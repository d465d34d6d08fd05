#pragma once

#include <optional>

#include "backends/cpu/ops/ops.h"
#include "base/arithmetic.h"

// Helpers for kernels that work a row at a time.
namespace tenon::cpu {

using device::View;

/// The distance between rows, if it is the same through axes 1, 2 and 3.
std::optional<int64_t> even_row_stride(const ir::Layout& layout);

inline int64_t float_stride(const View& view, int axis) {
    return view.strides[axis] / static_cast<int64_t>(sizeof(float));
}

/// The coordinates of a row.
struct RowIndex {
    int64_t i1, i2, i3;

    RowIndex(int64_t first, int64_t second, int64_t third) : i1(first), i2(second), i3(third) {}
    RowIndex(const ir::Shape& shape, int64_t row)
        : i1(row % shape[1]), i2(row / shape[1] % shape[2]), i3(row / shape[1] / shape[2]) {}

    void advance(const ir::Shape& shape) {
        if (++i1 < shape[1]) return;
        i1 = 0;
        if (++i2 < shape[2]) return;
        i2 = 0;
        ++i3;
    }

    template <class T = float>
    T* in(const View& view) const {
        return view.row<T>(i1, i2, i3);
    }

    /// In a tensor that is repeated to the shape being walked.
    template <class T = float>
    T* in_repeated(const View& view) const {
        const auto wrap = [&](int64_t i, int axis) {
            return i < view.shape[axis] ? i : view.shape[axis] == 1 ? 0 : i % view.shape[axis];
        };
        return view.row<T>(wrap(i1, 1), wrap(i2, 2), wrap(i3, 3));
    }
};

/// A phase that calls `body(index, worker)` for each row of `shape`.
template <class Body>
std::unique_ptr<Phase> each_row(const ir::Shape& shape, int64_t element_cost, int64_t workspace_bytes, Body body) {
    // What finding a row and calling a kernel on it cost.
    constexpr int64_t row_cost = 256;
    struct EachRow final : Phase {
        EachRow(const ir::Shape& rows, int64_t cost, int64_t bytes, Body&& function)
            : Phase(rows[1] * rows[2] * rows[3], cost, bytes), shape(rows), body(std::move(function)) {}
        void run(int64_t first, int64_t end, Worker& worker) const override {
            for (RowIndex index(shape, first); first < end; ++first, index.advance(shape)) body(index, worker);
        }
        ir::Shape shape;
        Body body;
    };
    return std::make_unique<EachRow>(shape, row_cost + shape[0] * element_cost, workspace_bytes, std::move(body));
}

/// For work in which rows do not matter. If the views are all dense and alike, cuts them anew into rows of a
/// convenient length: short rows waste vectors, and long ones cannot be shared.
void regroup_rows(std::initializer_list<View*> views);

/// The vector loop where there is one, else the type's codec. Null if the type has neither.
Widen widen_for(const Kernels& kernels, Type type);

/// Lets a loop over floats work on rows of F16 or BF16 too. Those pass through `spare`, which has room for them.
class FloatRows {
public:
    FloatRows(const Kernels& kernels, Type type)
        : widen_(type == Type::f32 ? nullptr : kernels.rows.widen(type)), narrow_(kernels.rows.narrow(type)) {}

    static bool suit(const ir::Layout& layout) {
        return (layout.type == Type::f32 || layout.type == Type::f16 || layout.type == Type::bf16) &&
               layout.has_dense_rows();
    }

    int64_t spare_floats(int64_t count) const { return widen_ != nullptr ? round_up(count, 16) : 0; }

    const float* read(const std::byte* row, int64_t count, float* spare) const {
        if (widen_ == nullptr) return reinterpret_cast<const float*>(row);
        widen_(row, spare, count);
        return spare;
    }

    /// Has `fill(floats)` give the row's values.
    template <class Fill>
    void write(std::byte* row, int64_t count, float* spare, Fill fill) const {
        fill(widen_ == nullptr ? reinterpret_cast<float*>(row) : spare);
        if (widen_ != nullptr) narrow_(spare, row, count);
    }

private:
    Widen widen_;
    Narrow narrow_;
};

/// Whether the step is one op, all of whose tensors suit FloatRows.
bool all_suit_float_rows(const StepLayout& step);

/// A phase that calls `function(x, out, count)` with each row as floats. Those may be the same.
template <class Function>
std::unique_ptr<Phase> map_rows(const Kernels& kernels, const View& x, const View& out, int64_t element_cost,
                                Function function) {
    const FloatRows from(kernels, x.type);
    const FloatRows to(kernels, out.type);
    const int64_t count = out.shape[0];
    return each_row(out.shape, element_cost,
                    row_bytes(Type::f32, std::max(from.spare_floats(count), to.spare_floats(count))),
                    [=](const RowIndex& row, Worker& worker) {
                        const float* const values = from.read(row.in<std::byte>(x), count, worker.floats());
                        to.write(row.in<std::byte>(out), count, worker.floats(),
                                 [&](float* results) { function(values, results, count); });
                    });
}

/// Stores rows of floats as some type.
class RowEncoder {
public:
    RowEncoder(const Kernels& kernels, Type type) : narrow_(kernels.rows.narrow(type)), type_(&info(type)) {}

    void operator()(const float* values, void* destination, int64_t count) const {
        if (narrow_ != nullptr) {
            narrow_(values, destination, count);
        } else {
            type_->encode(values, destination, count, nullptr);
        }
    }

    /// In the units of Phase.
    int64_t element_cost() const { return narrow_ != nullptr ? 8 : 128; }

private:
    Narrow narrow_;
    const TypeInfo* type_;
};

}  // namespace tenon::cpu
