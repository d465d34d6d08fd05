#include "abi/boundary.h"
#include "abi/compute/lower.h"
#include "abi/handles.h"
#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "device/sharded_memory.h"

using namespace tenon;

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const ggml_tensor* op) {
    return abi::guard([&] {
        const device::Device& processor = *abi::deref(device, "the device").device;
        if (!abi::computes(abi::deref(op, "the op"))) return true;
        try {
            const abi::LoweredOp lowered = abi::lower_op(*op);
            if (abi::is_plugins(device))
                return abi::means_the_same_in_ggml(*op) &&
                       abi::plugins::DeviceInterface(device).supports_op(device, op);
            std::array<ir::Layout, ir::max_inputs> layouts{};
            ir::Inputs inputs;
            for (int i = 0; i < ir::max_inputs; ++i) {
                if (lowered.inputs[i] == nullptr) continue;
                layouts[i] = abi::layout_of(*lowered.inputs[i]);
                inputs.layouts[i] = &layouts[i];
                // Clients choose a buffer type for each weight by asking this.
                const ggml_backend_buffer* const buffer = abi::buffer_of(*lowered.inputs[i]);
                const auto* const sharded = buffer != nullptr ? device::as_sharded(buffer->buft->kind) : nullptr;
                if (sharded == nullptr || sharded->main() == nullptr) continue;
                if (i != 0 || abi::op_of(*op) != GGML_OP_MUL_MAT || !device::ShardedMemoryKind::is_matrix(layouts[i]))
                    return false;
            }
            return processor.supports(lowered.operation, inputs, abi::layout_of(*op));
        } catch (const Error&) {
            // An op that cannot be lowered is an answer here, not a fault.
            return false;
        }
    });
}

bool ggml_backend_supports_op(ggml_backend_t backend, const ggml_tensor* op) {
    return ggml_backend_dev_supports_op(ggml_backend_get_device(backend), op);
}

bool ggml_backend_dev_offload_op(ggml_backend_dev_t device, const ggml_tensor* op) {
    return abi::guard([&] {
        const device::Device& processor = *abi::deref(device, "the device").device;
        if (!abi::computes(abi::deref(op, "the op")) || !ggml_backend_dev_supports_op(device, op)) return false;
        if (!abi::is_plugins(device))
            return processor.repays_copying(abi::lower_op(*op).operation, abi::layout_of(*op));
        const abi::plugins::DeviceInterface plugin(device);
        return plugin.wants_op != nullptr && plugin.wants_op(device, op);
    });
}
