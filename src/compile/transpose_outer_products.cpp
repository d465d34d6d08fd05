#include <algorithm>
#include <utility>

#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::compile {
namespace {

const device::Device& device_for(const ir::Program& program, const ir::Op& op, Devices devices, Homes homes) {
    if (op.device != ir::none) return *devices[op.device];
    const device::MemoryKind* const home = homes[program.tensors[op.inputs[0]].buffer];
    const auto reaches = [&](const device::Device* device) { return home == nullptr || device->can_access(*home); };
    const auto found = std::ranges::find_if(devices, reaches);
    return found != devices.end() ? **found : *devices.front();
}

std::vector<ir::Op> restated(ir::Program& program, const ir::Op& outer, Origins& origins) {
    std::vector<ir::Op> ops;
    const auto as_dense_floats = [&](ir::TensorId source) {
        const ir::Layout layout = ir::Layout::dense({Type::f32, program.tensors[source].shape});
        program.buffers.push_back({layout.extent(), ir::Storage::transient});
        ir::Op& copy = ops.emplace_back(ir::Op{ir::Operation::of(ir::Copy{layout})});
        copy.inputs[0] = source;
        copy.output =
            origins.add(program, {layout, static_cast<ir::BufferId>(program.buffers.size()) - 1}, outer.output);
        copy.device = outer.device;
        return copy.output;
    };
    const auto transposed = [&](ir::TensorId factor) {
        if (info(program.tensors[factor].type).quantized) factor = as_dense_floats(factor);
        ir::Tensor view = program.tensors[factor];
        std::swap(view.shape[0], view.shape[1]);
        std::swap(view.strides[0], view.strides[1]);
        const ir::TensorId id = origins.add(program, view, factor);
        return view.type == Type::f32 && view.is_dense() ? id : as_dense_floats(id);
    };
    ir::Op product{ir::Operation::of(ir::MulMat{})};
    product.inputs[0] = transposed(outer.inputs[0]);
    product.inputs[1] = transposed(outer.inputs[1]);
    product.output = outer.output;
    product.device = outer.device;
    ops.push_back(product);
    return ops;
}

}  // namespace

void transpose_outer_products(ir::Program& program, Devices devices, Homes homes, Origins& origins) {
    std::vector<ir::Op> ops;
    for (const ir::Op& op : program.ops) {
        std::vector<ir::Op> others;
        const device::Device* const device =
            op.operation.is<ir::OutProd>() ? &device_for(program, op, devices, homes) : nullptr;
        const auto is_supported = [&](const ir::Op& each) { return device->supports_op(program, each); };
        if (device != nullptr && !is_supported(op)) others = restated(program, op, origins);
        // Buffers that no op then touches are given no memory.
        if (others.empty() || !std::ranges::all_of(others, is_supported)) others = {op};
        ops.insert(ops.end(), others.begin(), others.end());
    }
    program.ops = std::move(ops);
}

}  // namespace tenon::compile
