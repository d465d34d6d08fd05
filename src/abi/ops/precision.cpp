// The precisions that clients ask of a node. They are kept to be read back, and change no kernel: sums are F32 or
// wider, and the weights' type decides what activations are rounded to.

#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

bool is_product(const ggml_tensor& node) {
    return op_of(node) == GGML_OP_MUL_MAT || op_of(node) == GGML_OP_MUL_MAT_ID;
}

std::optional<int> slot_for_sums(const ggml_tensor* node) {
    if (is_product(deref(node, "the tensor"))) return 0;
    return op_of(*node) == GGML_OP_FLASH_ATTN_EXT ? std::optional(3) : std::nullopt;
}

std::optional<int> slot_for_source(const ggml_tensor* node, int source) {
    require(source >= 0 && source < GGML_MAX_SRC, "a tensor has {} sources, so none is {}", GGML_MAX_SRC, source);
    return is_product(deref(node, "the tensor")) && source == 1 ? std::optional(3) : std::nullopt;
}

bool keep_in(ggml_tensor* node, std::optional<int> slot, ggml_prec precision) {
    if (slot) node->op_params[*slot] = precision;
    return slot.has_value();
}

ggml_prec kept_in(const ggml_tensor* node, std::optional<int> slot) {
    return slot ? static_cast<ggml_prec>(node->op_params[*slot]) : GGML_PREC_UNDEFINED;
}

}  // namespace

bool ggml_prec_set_acc(ggml_tensor* a, ggml_prec prec) {
    return guard([&] { return keep_in(a, slot_for_sums(a), prec); });
}

ggml_prec ggml_prec_get_acc(const ggml_tensor* a) {
    return guard([&] { return kept_in(a, slot_for_sums(a)); });
}

bool ggml_prec_set_src(ggml_tensor* a, ggml_prec prec, int idx) {
    return guard([&] { return keep_in(a, slot_for_source(a, idx), prec); });
}

ggml_prec ggml_prec_get_src(const ggml_tensor* a, int idx) {
    return guard([&] { return kept_in(a, slot_for_source(a, idx)); });
}

void ggml_mul_mat_set_prec(ggml_tensor* a, ggml_prec prec) {
    guard([&] {
        require_op(a, GGML_OP_MUL_MAT, "ggml_mul_mat_set_prec");
        keep_in(a, slot_for_sums(a), prec);
    });
}

void ggml_flash_attn_ext_set_prec(ggml_tensor* a, ggml_prec prec) {
    guard([&] {
        require_op(a, GGML_OP_FLASH_ATTN_EXT, "ggml_flash_attn_ext_set_prec");
        keep_in(a, slot_for_sums(a), prec);
    });
}

ggml_prec ggml_flash_attn_ext_get_prec(const ggml_tensor* a) {
    return guard([&] {
        require_op(a, GGML_OP_FLASH_ATTN_EXT, "ggml_flash_attn_ext_get_prec");
        return kept_in(a, slot_for_sums(a));
    });
}
