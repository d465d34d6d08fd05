#include "compile/dataflow.h"

#include <algorithm>
#include <numeric>

#include "ir/ops.h"

namespace tenon::compile {

Dataflow::Dataflow(const ir::Program& program)
    : program_(program),
      first_reader_(program.tensors.size() + 1),
      touches_(program.buffers.size()),
      earliest_reader_(program.buffers.size(), ir::none) {
    for (const ir::Op& op : program.ops) {
        ++touches_[program.tensors[op.output].buffer];
        for (const ir::TensorId input : op.inputs) {
            if (input == ir::none) continue;
            ++touches_[program.tensors[input].buffer];
            ++first_reader_[input];
        }
    }
    // Each entry starts at the end of its tensor's list, and reaches the start as the list is filled backwards.
    std::partial_sum(first_reader_.begin(), first_reader_.end(), first_reader_.begin());
    readers_.resize(first_reader_.back());
    for (auto index = static_cast<int32_t>(program.ops.size()) - 1; index >= 0; --index) {
        for (const ir::TensorId input : program.ops[index].inputs) {
            if (input == ir::none) continue;
            readers_[--first_reader_[input]] = index;
            earliest_reader_[program.tensors[input].buffer] = index;
        }
    }
}

bool Dataflow::is_private(ir::TensorId tensor) const {
    const ir::BufferId buffer = program_.tensors[tensor].buffer;
    return program_.buffers[buffer].storage == ir::Storage::transient &&
           touches_[buffer] == 1 + std::ssize(readers(tensor));
}

bool Dataflow::are_private(std::span<const ir::TensorId> chain) const {
    const auto buffer_of = [&](ir::TensorId tensor) { return program_.tensors[tensor].buffer; };
    return std::ranges::all_of(chain, [&](ir::TensorId tensor) {
        const ir::BufferId buffer = buffer_of(tensor);
        return program_.buffers[buffer].storage == ir::Storage::transient &&
               touches_[buffer] == 2 * std::ranges::count(chain, buffer, buffer_of);
    });
}

int32_t Dataflow::reshaping_reader(ir::TensorId tensor) const {
    const ir::Tensor& result = program_.tensors[tensor];
    const int32_t reader = earliest_reader_[result.buffer];
    if (reader == ir::none || !are_private({&tensor, 1})) return ir::none;
    const ir::Tensor& seen = program_.tensors[program_.ops[reader].inputs[0]];
    const bool is_reshaped = seen.buffer == result.buffer && seen.offset == result.offset && seen.type == result.type &&
                             seen.elements() == result.elements() && seen.is_dense() && result.is_dense();
    return is_reshaped ? reader : ir::none;
}

bool Dataflow::overlap(ir::TensorId a, ir::TensorId b) const {
    return a != ir::none && b != ir::none && ir::overlap(program_.tensors[a], program_.tensors[b]);
}

bool Dataflow::conflict(const ir::Op& a, const ir::Op& b) const {
    // The client's own code may touch anything.
    if (a.operation.is<ir::HostCall>() || b.operation.is<ir::HostCall>()) return true;
    const auto reads = [&](const ir::Op& op, ir::TensorId written) {
        return std::ranges::any_of(op.inputs, [&](ir::TensorId input) { return overlap(input, written); });
    };
    return overlap(a.output, b.output) || reads(a, b.output) || reads(b, a.output);
}

}  // namespace tenon::compile
