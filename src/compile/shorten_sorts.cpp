// A router sorts the scores of hundreds of experts, and then reads the first few.

#include <algorithm>
#include <optional>

#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::compile {
namespace {

/// How much of the start of the result's rows the view takes, if it takes nothing else.
std::optional<int64_t> leading_elements(const ir::Tensor& view, const ir::Tensor& result) {
    const int64_t row = row_bytes(result.type, result.shape[0]);
    if (view.type != result.type || !view.has_dense_rows() || (view.offset - result.offset) % row != 0) return {};
    for (int axis = 1; axis < ir::max_dims; ++axis) {
        if (view.shape[axis] > 1 && view.strides[axis] % row != 0) return {};
    }
    return view.shape[0];
}

}  // namespace

void shorten_sorts(ir::Program& program) {
    if (std::ranges::none_of(program.ops, [](const ir::Op& op) { return op.operation.is<ir::Argsort>(); })) return;
    // For each buffer, the sort that writes it, and the most that is read of a row.
    struct Sort {
        ir::Op* op = nullptr;
        int64_t needed = 0;
    };
    std::vector<Sort> sorts(program.buffers.size());
    for (ir::Op& op : program.ops) {
        const auto note_use = [&](ir::TensorId id) {
            if (id == ir::none) return;
            Sort& sort = sorts[program.tensors[id].buffer];
            if (sort.op == nullptr) return;
            const ir::Tensor& result = program.tensors[sort.op->output];
            sort.needed = std::max(sort.needed, leading_elements(program.tensors[id], result).value_or(INT64_MAX));
        };
        std::ranges::for_each(op.inputs, note_use);
        note_use(op.output);
        const ir::Tensor& result = program.tensors[op.output];
        if (op.operation.is<ir::Argsort>() && program.buffers[result.buffer].storage == ir::Storage::transient &&
            result.is_dense() && !result.empty()) {
            sorts[result.buffer] = {&op, 0};
        }
    }
    for (const Sort& sort : sorts) {
        if (sort.op == nullptr || sort.needed >= program.tensors[sort.op->output].shape[0]) continue;
        sort.op->operation = ir::Operation::of(
            ir::Argsort{sort.op->operation.as<ir::Argsort>().descending, static_cast<int32_t>(sort.needed)});
    }
}

}  // namespace tenon::compile
