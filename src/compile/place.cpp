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

}  // namespace

void place(ir::Program& program, Devices devices, const TensorLabel& label) {
    for (ir::Op& op : program.ops) {
        const ir::Inputs inputs = program.inputs_of(op);
        const auto runs_on = [&](int device) {
            return devices[device]->supports(op.operation, inputs, program.tensors[op.output]);
        };
        if (op.device != ir::none && runs_on(op.device)) continue;
        int16_t device = 0;
        while (device < std::ssize(devices) && !runs_on(device)) ++device;
        if (device == std::ssize(devices)) fail_unsupported(op, devices, label);
        op.device = device;
    }
}

}  // namespace tenon::compile
