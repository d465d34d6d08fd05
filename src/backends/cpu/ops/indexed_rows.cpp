// GetRows and SetRows.

#include "backends/cpu/ops/indexed_rows.h"

#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

bool accepts_get_rows(const StepLayout& step) {
    const ir::Layout& table = step.input_layout(0);
    return table.has_dense_rows() && holds_floats(table.type) && step.has_float_rows(step.op().output);
}

void add_get_rows(const BoundStep& step, Phases& phases) {
    const View table = step.input(0);
    const View indices = step.input(1);
    const View out = step.output();
    const Widen widen = widen_for(step.kernels, table.type);
    // A recurrent model's whole state is one row, which threads share as they share the ops that use it.
    const int64_t piece = std::min<int64_t>(out.shape[0], 4096);
    const int64_t pieces = divide_up(out.shape[0], piece);
    phases.push_back(
        each_row({piece, pieces * out.shape[1], out.shape[2], out.shape[3]}, 8, 0, [=](RowIndex row, Worker&) {
            const int64_t first = row.i1 % pieces * piece;
            row.i1 /= pieces;
            widen(indexed_row(ir::GetRows::name, table, indices, row) + row_bytes(table.type, first),
                  row.in(out) + first, std::min(piece, out.shape[0] - first));
        }));
}

bool accepts_set_rows(const StepLayout& step) {
    const ir::Layout& table = step.layout(step.op().output);
    return step.input_layout(0).has_dense_rows() && table.has_dense_rows() && holds_floats(table.type);
}

void add_set_rows(const BoundStep& step, Phases& phases) {
    const View values = step.input(0);
    const View indices = step.input(1);
    const View table = step.output();
    const RowEncoder encode(step.kernels, table.type);
    const int64_t length = values.shape[0];
    const Widen widen = values.type == Type::f32 ? nullptr : widen_for(step.kernels, values.type);
    const int64_t workspace = widen == nullptr ? 0 : row_bytes(Type::f32, length);
    phases.push_back(each_row(values.shape, encode.element_cost(), workspace, [=](const RowIndex& row, Worker& worker) {
        if (widen != nullptr) widen(row.in(values), worker.floats(), length);
        encode(widen != nullptr ? worker.floats() : row.in(values), indexed_row(ir::SetRows::name, table, indices, row),
               length);
    }));
}

}  // namespace

std::byte* indexed_row(std::string_view op, const View& table, const View& indices, const RowIndex& row) {
    const auto wrap = [&](int64_t i, int axis) { return i < indices.shape[axis] ? i : i % indices.shape[axis]; };
    const std::byte* entry = indices.row(wrap(row.i2, 1), wrap(row.i3, 2), 0) + row.i1 * indices.strides[0];
    const int64_t index =
        indices.type == Type::i64 ? *reinterpret_cast<const int64_t*>(entry) : *reinterpret_cast<const int32_t*>(entry);
    require(index >= 0 && index < table.shape[1], "{}: there is no row {} in {}", op, index,
            static_cast<const ir::TensorType&>(table));
    return table.row(index, row.i2, row.i3);
}

const OpKernel get_rows_kernel{accepts_get_rows, add_get_rows};
const OpKernel set_rows_kernel{accepts_set_rows, add_set_rows};

}  // namespace tenon::cpu
