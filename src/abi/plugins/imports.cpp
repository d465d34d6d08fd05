// The functions of ggml's private headers that plug-ins import.

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/plugins/twins.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

bool is_one_of(ggml_op number, std::initializer_list<ggml_op> ops) {
    return std::ranges::count(ops, op_from_client(number)) > 0;
}

/// Whether a fused kernel for the `group` need never store this node.
bool is_private_to(const ggml_cgraph& graph, std::span<const int> group, const ggml_tensor& node) {
    int64_t uses = 0;
    bool has_source = node.view_src == nullptr;
    for (const int index : group) {
        uses += std::ranges::count(graph.nodes[index]->src, &node);
        has_source |= graph.nodes[index] == node.view_src;
    }
    const bool views_weights = !has_source && node.view_src->buffer != nullptr &&
                               node.view_src->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    return (node.flags & GGML_TENSOR_FLAG_OUTPUT) == 0 && (has_source || views_weights) &&
           uses == plugins::use_count(graph, node);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// The table is passed in memory, so a shorter one leaves the other arguments where they are.
ggml_backend_buffer_t ggml_backend_buffer_init(ggml_backend_buffer_type_t buft,
                                               plugins::BufferHead::Functions functions, void* context, size_t size) {
    return guard([&] {
        auto* const buffer =
            new ggml_backend_buffer(device::borrow_host_memory(nullptr, size), &deref(buft, "the buffer type"));
        buffer->head.set_functions(functions);
        buffer->head.set_context(context);
        return buffer;
    });
}

void ggml_log_internal(ggml_log_level level, const char* pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    char* text = nullptr;
    const int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (length < 0) return;
    ggml_log_callback logger = nullptr;
    void* data = nullptr;
    ggml_log_get(&logger, &data);
    logger(level, text, data);
    std::free(text);
}

bool ggml_can_fuse_subgraph_ext(const ggml_cgraph* graph, const int* indices, int count, const ggml_op* ops,
                                const int* outputs, int output_count) {
    const std::span group(indices, count);
    if (std::ranges::any_of(group, [&](int index) { return index >= graph->n_nodes; })) return false;
    if (!std::ranges::equal(group, std::span(ops, count), {}, [&](int index) { return graph->nodes[index]->op; }))
        return false;
    return std::ranges::all_of(group, [&](int index) {
        return std::count(outputs, outputs + output_count, index) > 0 ||
               is_private_to(*graph, group, *graph->nodes[index]);
    });
}

bool ggml_op_can_inplace(ggml_op op) {
    return is_one_of(op, {GGML_OP_ADD, GGML_OP_ADD1, GGML_OP_ADD_ID, GGML_OP_DIAG_MASK_INF, GGML_OP_DIAG_MASK_ZERO,
                          GGML_OP_DIV, GGML_OP_LOG, GGML_OP_MUL, GGML_OP_RMS_NORM, GGML_OP_ROPE, GGML_OP_SCALE,
                          GGML_OP_SOFT_MAX, GGML_OP_SQR, GGML_OP_SQRT, GGML_OP_SUB, GGML_OP_UNARY});
}

/// Whether a buffer type may want more bytes for this op's result than it has.
bool ggml_op_alloc_size_may_expand(ggml_op op) {
    return is_one_of(op, {GGML_OP_ARGMAX, GGML_OP_ARGSORT, GGML_OP_CONV_2D, GGML_OP_CUMSUM, GGML_OP_FLASH_ATTN_EXT,
                          GGML_OP_MUL_MAT, GGML_OP_MUL_MAT_ID, GGML_OP_TOP_K});
}

// SYCL's back end quantises these types on the host.
#define TENON_ROW_QUANTIZER(name, type)                                           \
    void quantize_row_##name##_ref(const float* from, void* to, int64_t length) { \
        ggml_quantize_chunk(GGML_TYPE_##type, from, to, 0, 1, length, nullptr);   \
    }
#define TENON_QUANTIZER(name, type)                                                                              \
    size_t quantize_##name(const float* from, void* to, int64_t rows, int64_t length, const float* importance) { \
        return ggml_quantize_chunk(GGML_TYPE_##type, from, to, 0, rows, length, importance);                     \
    }
TENON_ROW_QUANTIZER(q2_K, Q2_K)
TENON_ROW_QUANTIZER(q3_K, Q3_K)
TENON_ROW_QUANTIZER(q4_K, Q4_K)
TENON_ROW_QUANTIZER(q5_K, Q5_K)
TENON_ROW_QUANTIZER(q6_K, Q6_K)
TENON_ROW_QUANTIZER(iq3_xxs, IQ3_XXS)
TENON_ROW_QUANTIZER(iq3_s, IQ3_S)
TENON_ROW_QUANTIZER(iq4_xs, IQ4_XS)
TENON_QUANTIZER(iq1_s, IQ1_S)
TENON_QUANTIZER(iq1_m, IQ1_M)
TENON_QUANTIZER(iq2_xxs, IQ2_XXS)
TENON_QUANTIZER(iq2_xs, IQ2_XS)
TENON_QUANTIZER(iq2_s, IQ2_S)
#undef TENON_ROW_QUANTIZER
#undef TENON_QUANTIZER

}  // extern "C"
#pragma GCC visibility pop
