#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/ops/lower_op.h"
#include "abi/tensor.h"

using namespace tenon;

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const ggml_tensor* op) {
    return abi::guard([&] {
        const device::Device& processor = *abi::deref(device, "the device").device;
        if (!abi::computes(abi::deref(op, "the op"))) return true;
        try {
            const abi::LoweredOp lowered = abi::lower_op(*op);
            std::array<ir::Layout, ir::max_inputs> layouts{};
            ir::Inputs inputs;
            for (int i = 0; i < ir::max_inputs; ++i) {
                if (lowered.inputs[i] == nullptr) continue;
                layouts[i] = abi::layout_of(*lowered.inputs[i]);
                inputs.layouts[i] = &layouts[i];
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
