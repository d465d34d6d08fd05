#include "runtime/execution.h"

#include "base/floating_point.h"
#include "runtime/checked_run.h"
#include "runtime/registry.h"
#include "runtime/switches.h"

namespace tenon::runtime {
namespace {

void require_usable(const BoundProgram& bound, ir::TensorId id, const device::Device* user,
                    const compile::TensorLabel& label) {
    if (id == ir::none) return;
    const ir::Tensor& tensor = bound.program.tensors[id];
    const ir::Storage storage = bound.program.buffers[tensor.buffer].storage;
    if (storage == ir::Storage::elided || tensor.empty()) return;
    if (bound.addresses[tensor.buffer] == nullptr) {
        fail("cannot compute: {} has no memory. Allocate the graph first.", label(id));
    }
    if (user != nullptr && storage == ir::Storage::external && !user->can_access(*bound.homes[tensor.buffer])) {
        fail("{} cannot reach {}, which is in {}. A scheduler would copy it.", user->name(), label(id),
             bound.homes[tensor.buffer]->name());
    }
}

}  // namespace

device::Outcome Execution::start(const CompiledProgram& compiled, std::span<const ir::Op> ops, const Run& run) {
    // Loading works out constants, such as the frequencies of RoPE.
    const DefaultFloatingPoint mode;
    const bool checked = checking() == Checking::values;
    if (!loaded_ || run.streams != streams_ || checked) {
        unload();
        const Naming naming = compiled.naming(run.naming);
        for (const ir::Op& op : ops) {
            const device::Device* const user =
                op.transfer == ir::Transfer::no ? run.streams[op.device].device : nullptr;
            for (const ir::TensorId input : op.inputs) require_usable(compiled, input, user, naming.tensor);
            require_usable(compiled, op.output, user, naming.tensor);
        }
        if (checked) {
            return run_checked(compiled.program, ops, compiled.addresses, run.streams, run.options, reference_device(),
                               compiled.origins, naming);
        }
        streams_ = run.streams;
        loaded_.emplace(compiled.program, ops, compiled.addresses, streams_);
    }
    return loaded_->start(run.options);
}

void Execution::release() {
    if (loaded_) loaded_->release();
}

void Execution::finish() {
    if (loaded_) loaded_->finish();
}

}  // namespace tenon::runtime
