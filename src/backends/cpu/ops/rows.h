#pragma once

#include <optional>

#include "backends/cpu/ops/ops.h"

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
