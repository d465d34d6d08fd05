#include <algorithm>
#include <cstddef>
#include <cstring>

#include "abi/ops/lower_op.h"
#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

/// What a custom op keeps in op_params. The op number says which type the function really has.
struct Callback {
    void (*function)();
    int max_parts;
    void* user_data;
};

template <class Function>
Callback callback(Function function, int max_parts, void* user_data) {
    return {reinterpret_cast<void (*)()>(function), max_parts, user_data};
}

Callback callback_of(const ggml_tensor& node) {
    Callback stored{};
    std::memcpy(&stored, node.op_params, sizeof stored);
    return stored;
}

SlotValues slots_of(const Callback& call) {
    require(call.function != nullptr, "custom: the function is NULL");
    // Field by field, so that the padding stays zero and equal nodes have equal bytes.
    std::array<std::byte, sizeof(SlotValues)> bytes{};
    std::memcpy(&bytes[offsetof(Callback, function)], &call.function, sizeof call.function);
    std::memcpy(&bytes[offsetof(Callback, max_parts)], &call.max_parts, sizeof call.max_parts);
    std::memcpy(&bytes[offsetof(Callback, user_data)], &call.user_data, sizeof call.user_data);
    return std::bit_cast<SlotValues>(bytes);
}

ir::Operation read_call(Slots s) {
    return operation(ir::HostCall{0, std::max(callback_of(s.node()).max_parts, 0), {s.type(), s.shape()}});
}

const Mapping map_custom1_op{GGML_OP_MAP_CUSTOM1, "MAP_CUSTOM1", "map_custom(x)", read_call};
const Mapping map_custom2_op{GGML_OP_MAP_CUSTOM2, "MAP_CUSTOM2", "map_custom(x,y)", read_call};
const Mapping map_custom3_op{GGML_OP_MAP_CUSTOM3, "MAP_CUSTOM3", "map_custom(x,y,z)", read_call};
const Mapping custom_op{GGML_OP_CUSTOM, "CUSTOM", "custom(x)", read_call};
const Mapping sleep_op{GGML_OP_SLEEP, "SLEEP", "sleep(x)", [](Slots s) { return operation(ir::Sleep{s.integer(0)}); }};

ggml_tensor* map(ggml_context* ctx, ggml_op op, const Sources& sources, int count, const Callback& call,
                 bool in_place) {
    return guard([&] {
        for (int i = 0; i < count; ++i) require(sources[i] != nullptr, "custom: input {} is missing", i);
        require(call.max_parts > 0 || call.max_parts == GGML_N_TASKS_MAX,
                "custom: n_tasks must be positive or GGML_N_TASKS_MAX, not {}", call.max_parts);
        return new_node(ctx, op, sources, slots_of(call), {.over = in_place ? sources[0] : nullptr});
    });
}

/// `arguments`, from source `first` on.
Sources listed(ggml_tensor** arguments, int count, int first) {
    require(count >= 0 && count <= GGML_MAX_SRC - first, "custom: {} arguments were given, but at most {} fit", count,
            GGML_MAX_SRC - first);
    Sources sources{};
    if (count > 0) std::copy_n(&deref(arguments, "custom: the list of arguments"), count, sources.begin() + first);
    return sources;
}

}  // namespace

void tenon::abi::call_custom_op(ggml_tensor& node, int part, int parts) {
    const auto [function, max_parts, data] = callback_of(node);
    ggml_tensor* const* in = node.src;
    switch (op_of(node)) {
        case GGML_OP_MAP_CUSTOM1: return reinterpret_cast<ggml_custom1_op_t>(function)(&node, in[0], part, parts, data);
        case GGML_OP_MAP_CUSTOM2:
            return reinterpret_cast<ggml_custom2_op_t>(function)(&node, in[0], in[1], part, parts, data);
        case GGML_OP_MAP_CUSTOM3:
            return reinterpret_cast<ggml_custom3_op_t>(function)(&node, in[0], in[1], in[2], part, parts, data);
        case GGML_OP_CUSTOM: return reinterpret_cast<ggml_custom_op_t>(function)(&node, part, parts, data);
        default: fail("{} is not a custom op", label(node));
    }
}

ggml_tensor* ggml_map_custom1(ggml_context* ctx, ggml_tensor* a, ggml_custom1_op_t fun, int n_tasks, void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM1, {a}, 1, callback(fun, n_tasks, userdata), false);
}

ggml_tensor* ggml_map_custom1_inplace(ggml_context* ctx, ggml_tensor* a, ggml_custom1_op_t fun, int n_tasks,
                                      void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM1, {a}, 1, callback(fun, n_tasks, userdata), true);
}

ggml_tensor* ggml_map_custom2(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_custom2_op_t fun, int n_tasks,
                              void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM2, {a, b}, 2, callback(fun, n_tasks, userdata), false);
}

ggml_tensor* ggml_map_custom2_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_custom2_op_t fun,
                                      int n_tasks, void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM2, {a, b}, 2, callback(fun, n_tasks, userdata), true);
}

ggml_tensor* ggml_map_custom3(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, ggml_custom3_op_t fun,
                              int n_tasks, void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM3, {a, b, c}, 3, callback(fun, n_tasks, userdata), false);
}

ggml_tensor* ggml_map_custom3_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c,
                                      ggml_custom3_op_t fun, int n_tasks, void* userdata) {
    return map(ctx, GGML_OP_MAP_CUSTOM3, {a, b, c}, 3, callback(fun, n_tasks, userdata), true);
}

ggml_tensor* ggml_custom_4d(ggml_context* ctx, ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3,
                            ggml_tensor** args, int n_args, ggml_custom_op_t fun, int n_tasks, void* userdata) {
    return guard([&] {
        return new_node(ctx, GGML_OP_CUSTOM, listed(args, n_args, 0), slots_of(callback(fun, n_tasks, userdata)),
                        {type, ir::Shape{ne0, ne1, ne2, ne3}});
    });
}

ggml_tensor* ggml_custom_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor** args, int n_args,
                                 ggml_custom_op_t fun, int n_tasks, void* userdata) {
    return guard([&] {
        Sources sources = listed(args, n_args, 1);
        sources[0] = &deref(a, "custom: the tensor to write over");
        return new_node(ctx, GGML_OP_CUSTOM, sources, slots_of(callback(fun, n_tasks, userdata)), {.over = a});
    });
}

ggml_tensor* ggml_sleep(ggml_context* ctx, ggml_tensor* a, int32_t us) {
    return guard([&] {
        ggml_tensor* node = new_node(ctx, GGML_OP_SLEEP, {a}, {narrowed(us, "sleep: the time")}, {.over = a});
        set_name(*node, name_of(*a), " (sleep)");
        return node;
    });
}
