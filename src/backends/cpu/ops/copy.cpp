// Copy, Concat and Insert.

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// Gives both the same shape, which is possible if they have it already or if one is dense.
bool align_shapes(ir::Layout& from, ir::Layout& to) {
    if (from.shape == to.shape) return true;
    const auto reshape = [](ir::Layout& layout, const ir::Shape& shape) {
        if (!layout.is_dense() || shape[0] % info(layout.type).block_elements != 0) return false;
        layout = ir::Layout::dense({layout.type, shape});
        return true;
    };
    return reshape(to, from.shape) || reshape(from, to.shape);
}

bool are_convertible(Type from, Type to) {
    return from == to || (holds_floats(from) && holds_floats(to));
}

/// The axis along which the elements are consecutive, if there is one.
std::optional<int> consecutive_axis(const ir::Layout& layout) {
    if (layout.has_dense_rows()) return 0;
    for (int axis = 1; axis < ir::max_dims; ++axis) {
        if (layout.strides[axis] == info(layout.type).block_bytes && layout.shape[axis] > 1) return axis;
    }
    return std::nullopt;
}

void swap_axes(View& a, View& b, int first, int second) {
    for (View* view : {&a, &b}) {
        std::swap(view->shape[first], view->shape[second]);
        std::swap(view->strides[first], view->strides[second]);
    }
}

std::unique_ptr<Phase> copy_rows(const Kernels& kernels, View from, View to) {
    if (!info(from.type).quantized && !info(to.type).quantized) regroup_rows({&from, &to});
    const int64_t length = from.shape[0];
    if (from.type == to.type) {
        const int64_t bytes = row_bytes(from.type, length);
        const int64_t strip = std::min(from.shape[1], divide_up(int64_t{4096}, bytes));
        const ir::Shape strips{strip * std::max<int64_t>(bytes, 16), divide_up(from.shape[1], strip), from.shape[2],
                               from.shape[3]};
        return each_row(strips, 1, 0, [=, copy = kernels.rows.copy](RowIndex row, Worker&) {
            row.i1 *= strip;
            copy(row.in<std::byte>(from), from.strides[1], row.in<std::byte>(to), to.strides[1],
                 std::min(strip, from.shape[1] - row.i1), bytes);
        });
    }
    const Widen widen = widen_for(kernels, from.type);
    const RowEncoder encode(kernels, to.type);
    return each_row(from.shape, encode.element_cost(), row_bytes(Type::f32, length),
                    [=](const RowIndex& row, Worker& worker) {
                        if (to.type == Type::f32) return widen(row.in<std::byte>(from), row.in(to), length);
                        if (from.type == Type::f32) return encode(row.in(from), row.in<std::byte>(to), length);
                        widen(row.in<std::byte>(from), worker.floats(), length);
                        encode(worker.floats(), row.in<std::byte>(to), length);
                    });
}

/// `from` is consecutive along axis 1, and `to` along axis 0. An item is a strip of rows of `to`.
std::unique_ptr<Phase> transpose_rows(const Kernels& kernels, const View& from, const View& to) {
    constexpr int64_t strip = 16;
    const int64_t length = to.shape[0];
    const ir::Shape strips{length * strip, divide_up(to.shape[1], strip), to.shape[2], to.shape[3]};
    const Widen widen = from.type == Type::f32 ? nullptr : widen_for(kernels, from.type);
    const RowEncoder encode(kernels, to.type);
    const bool direct = to.type == Type::f32;
    const int64_t widened_floats = widen != nullptr ? strips[0] : 0;
    const int64_t workspace_bytes = row_bytes(Type::f32, widened_floats + (direct ? 0 : strips[0]));
    return each_row(strips, 12, workspace_bytes, [=, loops = &kernels.rows](RowIndex row, Worker& worker) {
        row.i1 *= strip;
        const int64_t rows = std::min(strip, to.shape[1] - row.i1);
        float* const transposed = direct ? row.in(to) : worker.floats() + widened_floats;
        const int64_t stride = direct ? float_stride(to, 1) : length;
        if (widen == nullptr) {
            loops->transpose(row.in(from), float_stride(from, 0), transposed, stride, rows, length);
        } else {
            for (int64_t i = 0; i < length; ++i)
                widen(row.in<std::byte>(from) + i * from.strides[0], worker.floats() + i * strip, rows);
            loops->transpose(worker.floats(), strip, transposed, stride, rows, length);
        }
        for (int64_t i = 0; !direct && i < rows; ++i, ++row.i1)
            encode(transposed + i * length, row.in<std::byte>(to), length);
    });
}

/// For tensors of one shape.
bool can_copy(const ir::Layout& from, const ir::Layout& to) {
    if (!are_convertible(from.type, to.type)) return false;
    if (from.has_dense_rows() && to.has_dense_rows()) return true;
    if (!consecutive_axis(from) || !consecutive_axis(to) || (info(to.type).quantized && !to.has_dense_rows()))
        return false;
    // A signalling NaN would not come back from a float as it was.
    return from.type == Type::f32 || ((from.type == Type::f16 || from.type == Type::bf16) && to.type != from.type);
}

std::unique_ptr<Phase> copy(const Kernels& kernels, View from, View to) {
    swap_axes(from, to, 0, consecutive_axis(to).value());
    if (from.has_dense_rows()) return copy_rows(kernels, from, to);
    swap_axes(from, to, 1, consecutive_axis(from).value());
    return transpose_rows(kernels, from, to);
}

bool accepts_copy(const StepLayout& step) {
    ir::Layout from = step.input_layout(0);
    ir::Layout to = step.layout(step.op().output);
    return align_shapes(from, to) && can_copy(from, to);
}

void add_copy(const BoundStep& step, Phases& phases) {
    View from = step.input(0);
    View to = step.output();
    align_shapes(from, to);
    phases.push_back(copy(step.kernels, from, to));
}

bool accepts_concat(const StepLayout& step) {
    const ir::Layout& out = step.layout(step.op().output);
    return out.has_dense_rows() && can_copy(step.input_layout(0), out) && can_copy(step.input_layout(1), out);
}

void add_concat(const BoundStep& step, Phases& phases) {
    const int axis = step.op().operation.as<ir::Concat>().axis;
    View window = step.output();
    for (const View& part : {step.input(0), step.input(1)}) {
        window.shape = part.shape;
        phases.push_back(copy(step.kernels, part, window));
        window.data += axis == 0 ? row_bytes(part.type, part.shape[0]) : part.shape[axis] * window.strides[axis];
    }
}

ir::Layout window_of(const StepLayout& step) {
    const auto op = step.op().operation.as<ir::Insert>();
    ir::Layout window = step.input_layout(1);
    window.strides = {sizeof(float), op.strides[0], op.strides[1], op.strides[2]};
    return window;
}

/// Threads share the rows of the window, so those must overlap neither each other nor the patch.
bool accepts_insert(const StepLayout& step) {
    const ir::Layout window = window_of(step);
    int64_t extent = row_bytes(Type::f32, window.shape[0]);
    for (int axis = 1; axis < ir::max_dims; ++axis) {
        if (window.shape[axis] > 1 && window.strides[axis] < extent) return false;
        extent += (window.shape[axis] - 1) * window.strides[axis];
    }
    const ir::Tensor& patch = step.program.tensors[step.op().inputs[1]];
    const ir::Tensor& out = step.program.tensors[step.op().output];
    return step.all_have_float_rows() && !ir::overlap(patch, out);
}

void add_insert(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::Insert>();
    const View out = step.output();
    if (step.input(0).data != out.data) phases.push_back(copy_rows(step.kernels, step.input(0), out));
    const View patch = step.input(1);
    const View window{window_of(step), out.data + op.offset};
    if (!op.add) return phases.push_back(copy_rows(step.kernels, patch, window));
    phases.push_back(
        each_row(patch.shape, 8, 0, [=, combine = step.kernels.rows.combine](const RowIndex& row, Worker&) {
            combine(Arithmetic::add, row.in(window), row.in(patch), row.in(window), patch.shape[0]);
        }));
}

}  // namespace

const OpKernel insert_kernel{accepts_insert, add_insert};
const OpKernel copy_kernel{accepts_copy, add_copy};
const OpKernel concat_kernel{accepts_concat, add_concat};

}  // namespace tenon::cpu
