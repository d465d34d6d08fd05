#include "abi/ops/lower_op.h"

#include <algorithm>

#include "abi/boundary.h"
#include "abi/ops/mapping.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

// Zero before any constructor runs, so the order in which files are initialised does not matter.
constinit std::array<const Mapping*, GGML_OP_COUNT> mappings{};

const Mapping leaf{GGML_OP_NONE, "NONE", "none"};

}  // namespace

Mapping::Mapping(ggml_op op, const char* op_name, const char* op_symbol, Reader reader, Rule rule,
                 int unread_source) noexcept
    : name(op_name), symbol(op_symbol), read(reader), differentiate(rule), unread(unread_source) {
    mappings[op] = this;
}

const Mapping& mapping_of(ggml_op op) {
    const auto number = static_cast<unsigned>(op);
    require(number < mappings.size() && mappings[number] != nullptr, "there is no op number {}", number);
    return *mappings[number];
}

bool computes(const ggml_tensor& node) {
    switch (op_of(node)) {
        case GGML_OP_NONE:
        case GGML_OP_VIEW:
        case GGML_OP_RESHAPE:
        case GGML_OP_PERMUTE:
        case GGML_OP_TRANSPOSE: return false;
        default: return true;
    }
}

LoweredOp lower_op(const ggml_tensor& node) {
    const Mapping& mapping = mapping_of(op_of(node));
    require(mapping.read != nullptr, "op {} is not supported", mapping.name);
    LoweredOp lowered{mapping.read(Slots(node)), {}};
    std::copy_n(node.src, op_of(node) == GGML_OP_CPY ? 1 : GGML_MAX_SRC, lowered.inputs.begin());
    if (op_of(node) == GGML_OP_OPT_STEP_ADAMW) lowered.inputs = {node.src[0], node.src[2], node.src[3], node.src[4]};
    return lowered;
}

std::vector<LoweredOp> lower_side_effects(const ggml_tensor& node) {
    if (op_of(node) != GGML_OP_OPT_STEP_ADAMW) return {};
    return {{operation(ir::Moment{false}), {node.src[2], node.src[1], node.src[4]}},
            {operation(ir::Moment{true}), {node.src[3], node.src[1], node.src[4]}}};
}

bool means_the_same_in_ggml(const ggml_tensor& node) {
    const ggml_op op = op_of(node);
    if (op == GGML_OP_CROSS_ENTROPY_LOSS) return node.src[1]->type != GGML_TYPE_I32;
    if (op == GGML_OP_CROSS_ENTROPY_LOSS_BACK) return node.src[2]->type != GGML_TYPE_I32 && node.view_src == nullptr;
    // A plug-in would update the moments a second time.
    return op != GGML_OP_OPT_STEP_ADAMW && op < first_own_op;
}

}  // namespace tenon::abi

using namespace tenon::abi;

const char* ggml_op_name(ggml_op op) {
    return guard([&] { return mapping_of(op_from_client(op)).name; });
}

const char* ggml_op_symbol(ggml_op op) {
    return guard([&] { return mapping_of(op_from_client(op)).symbol; });
}

const char* ggml_op_desc(const ggml_tensor* t) {
    if (op_of(*t) == GGML_OP_UNARY) return ggml_unary_op_name(ggml_get_unary_op(t));
    return op_of(*t) == GGML_OP_GLU ? ggml_glu_op_name(ggml_get_glu_op(t)) : ggml_op_name(t->op);
}
