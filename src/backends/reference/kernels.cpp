#include "backends/reference/kernels.h"

#include "backends/reference/kernel_table.h"
#include "base/error.h"

namespace tenon::reference {
namespace {

KernelTable make_table() {
    KernelTable table;
    add_attention_kernels(table);
    add_convolution_kernels(table);
    add_elementwise_kernels(table);
    add_gradient_kernels(table);
    add_hyper_connection_kernels(table);
    add_image_kernels(table);
    add_matrix_kernels(table);
    add_movement_kernels(table);
    add_norm_kernels(table);
    add_optimizer_kernels(table);
    add_position_kernels(table);
    add_recurrent_kernels(table);
    add_reduce_kernels(table);
    add_sparse_attention_kernels(table);
    return table;
}

const Kernel& kernel_for(const ir::Operation& operation) {
    static const KernelTable table = make_table();
    return table[operation.id()];
}

}  // namespace

int64_t output_rows(const ir::Operation&, const Operands& operands) {
    return operands.out.rows();
}

int64_t input_rows(const ir::Operation&, const Operands& operands) {
    return operands.in[0].rows();
}

int64_t output_matrices(const ir::Operation&, const Operands& operands) {
    return operands.out.shape[2] * operands.out.shape[3];
}

int64_t one_item(const ir::Operation&, const Operands&) {
    return 1;
}

bool float_input(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout&) {
    return !inputs.has(0) || holds_floats(inputs.layouts[0]->type);
}

bool float_result(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    return float_input(operation, inputs, output) && holds_floats(output.type);
}

bool unquantized(const ir::Operation&, const ir::Inputs&, const ir::Layout& output) {
    return !info(output.type).quantized;
}

bool any_types(const ir::Operation&, const ir::Inputs&, const ir::Layout&) {
    return true;
}

bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    if (operation.is<ir::HostCall>()) return true;
    // A permutation can leave a quantised tensor with rows that cut across its blocks.
    const auto whole_blocks = [](const ir::Layout* tensor) {
        if (tensor == nullptr) return true;
        const TypeInfo& type = info(tensor->type);
        return !type.quantized ||
               (tensor->shape[0] % type.block_elements == 0 && tensor->strides[0] == type.block_bytes);
    };
    for (const ir::Layout* input : inputs.layouts) {
        if (!whole_blocks(input)) return false;
    }
    const Kernel& kernel = kernel_for(operation);
    return whole_blocks(&output) && kernel.run != nullptr && kernel.supports(operation, inputs, output);
}

int64_t work_items(const ir::Operation& operation, const Operands& operands) {
    if (operands.out.empty()) return 0;
    const Kernel& kernel = kernel_for(operation);
    return kernel.run != nullptr ? kernel.items(operation, operands) : 1;
}

void run(const ir::Operation& operation, const Operands& operands, int64_t first_item, int64_t end_item) {
    const Kernel& kernel = kernel_for(operation);
    if (kernel.run == nullptr) fail("{} has no reference kernel", ir::info(operation.id()).name);
    if (first_item < end_item) kernel.run(operation, operands, {first_item, end_item});
}

}  // namespace tenon::reference
