#include <algorithm>

#include "base/error.h"
#include "compile/compile.h"

namespace tenon::compile {
namespace {

[[noreturn]] void fail_unsupported(const ir::Op& op, Devices devices, const TensorLabel& label) {
    std::string inputs;
    for (const ir::TensorId input : op.inputs) {
        if (input != ir::none) inputs += (inputs.empty() ? "" : ", ") + label(input);
    }
    std::string names;
    for (const device::Device* device : devices) names += (names.empty() ? "" : " or ") + std::string(device->name());
    fail("{}: {} cannot compute {} from {}", ir::info(op.operation.id()).name, names, label(op.output), inputs);
}

template <class Test>
bool all_operands(const ir::Op& op, Test test) {
    return test(op.output) &&
           std::ranges::all_of(op.inputs, [&](ir::TensorId id) { return id == ir::none || test(id); });
}

}  // namespace

void place(ir::Program& program, Devices devices, const TensorLabel& label, Homes homes) {
    const auto count = static_cast<int16_t>(devices.size());
    const auto is_planned = [&](ir::TensorId id) { return program.buffers[program.tensors[id].buffer].planned(); };
    // The best device for the weights or caches that were last used. Ops that have none follow it, since changing
    // devices costs more than they do.
    int16_t favourite = 0;
    for (ir::Op& op : program.ops) {
        const auto reaches = [&](int device) {
            return homes.empty() ||
                   all_operands(op, [&](ir::TensorId id) { return devices[device]->can_access(*homes[id]); });
        };
        const auto runs_on = [&](int device) {
            return reaches(device) &&
                   devices[device]->supports(op.operation, program.inputs_of(op), program.tensors[op.output]);
        };
        if (count > 1 && !all_operands(op, is_planned)) {
            for (favourite = 0; favourite + 1 < count && !reaches(favourite);) ++favourite;
        }
        if (op.device != ir::none && runs_on(op.device)) continue;
        int16_t tried = 0;
        while (tried < count && !runs_on((favourite + tried) % count)) ++tried;
        if (tried == count) fail_unsupported(op, devices, label);
        op.device = static_cast<int16_t>((favourite + tried) % count);
    }
}

}  // namespace tenon::compile
