#include <algorithm>

#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::compile {

void split_rows(ir::Program& program, const std::function<RowSplit(const ir::Op&)>& split_of, Origins& origins) {
    std::vector<ir::Op> ops;
    for (const ir::Op& whole : program.ops) {
        RowSplit split = split_of(whole);
        if (split.slices.empty()) {
            ops.push_back(whole);
            continue;
        }
        // The other devices start first, and the main one gathers their parts after it has done its own.
        std::stable_partition(split.slices.begin(), split.slices.end(),
                              [&](const RowSlice& slice) { return slice.device != split.main; });
        const ir::Tensor result = program.tensors[whole.output];
        std::vector<ir::Op> gathers;
        for (const RowSlice& slice : split.slices) {
            ir::Tensor window = result;
            window.shape[0] = program.tensors[slice.weights].shape[1];
            window.offset += slice.first_row * result.strides[0];
            const ir::Layout part = ir::Layout::dense(window);
            program.buffers.push_back({part.extent(), ir::Storage::transient});

            ir::Op product = whole;
            product.inputs[0] = slice.weights;
            product.output =
                origins.add(program, {part, static_cast<ir::BufferId>(program.buffers.size()) - 1}, whole.output);
            product.device = slice.device;
            ops.push_back(product);

            ir::Op& gather = gathers.emplace_back(ir::Op{ir::Operation::of(ir::Copy{part})});
            gather.inputs[0] = product.output;
            gather.output = origins.add(program, window, whole.output);
            gather.device = split.main;
        }
        ops.insert(ops.end(), gathers.rbegin(), gathers.rend());
    }
    program.ops = std::move(ops);
}

}  // namespace tenon::compile
