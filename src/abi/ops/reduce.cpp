#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

void sum_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.repeated(c.source(0).shape()); });
}

void mean_gradient(Chain& c) {
    const ir::Shape shape = c.source(0).shape();
    c.give(0, [&] { return c.gradient.scaled(1 / static_cast<float>(shape[0])).repeated(shape); });
}

void cumsum_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient - c.gradient.apply(GGML_OP_CUMSUM) + c.gradient.apply(GGML_OP_SUM_ROWS); });
}

void cross_entropy_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.apply(GGML_OP_CROSS_ENTROPY_LOSS_BACK, {c.source(0).floats(), c.source(1)}); });
}

const Mapping sum_op{GGML_OP_SUM, "SUM", "Σx", no_slots<ir::Sum>, sum_gradient};
const Mapping sum_rows_op{GGML_OP_SUM_ROWS, "SUM_ROWS", "Σx_k", no_slots<ir::SumRows>, sum_gradient};
const Mapping mean_op{GGML_OP_MEAN, "MEAN", "Σx/n", no_slots<ir::Mean>, mean_gradient};
const Mapping cumsum_op{GGML_OP_CUMSUM, "CUMSUM", "cumsum(x)", no_slots<ir::CumSum>, cumsum_gradient};
const Mapping count_equal_op{GGML_OP_COUNT_EQUAL, "COUNT_EQUAL", "count_equal(x)", no_slots<ir::CountEqual>};
const Mapping cross_entropy_loss_op{GGML_OP_CROSS_ENTROPY_LOSS, "CROSS_ENTROPY_LOSS", "cross_entropy_loss(x,y)",
                                    no_slots<ir::CrossEntropy>, cross_entropy_gradient};
const Mapping argmax_op{GGML_OP_ARGMAX, "ARGMAX", "argmax(x)", no_slots<ir::ArgMax>};
const Mapping argsort_op{GGML_OP_ARGSORT, "ARGSORT", "argsort(x)",
                         [](Slots s) { return operation(ir::Argsort{s.integer(0) == GGML_SORT_ORDER_DESC}); }};
const Mapping top_k_op{GGML_OP_TOP_K, "TOP_K", "top_k(x)", [](Slots s) { return operation(ir::TopK{s.shape()[0]}); }};

}  // namespace

ggml_tensor* ggml_sum(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SUM, {a});
}

ggml_tensor* ggml_sum_rows(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SUM_ROWS, {a});
}

ggml_tensor* ggml_mean(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_MEAN, {a});
}

ggml_tensor* ggml_cumsum(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_CUMSUM, {a});
}

ggml_tensor* ggml_count_equal(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_COUNT_EQUAL, {a, b});
}

ggml_tensor* ggml_cross_entropy_loss(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_CROSS_ENTROPY_LOSS, {a, b});
}

ggml_tensor* ggml_argmax(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_ARGMAX, {a});
}

ggml_tensor* ggml_argsort(ggml_context* ctx, ggml_tensor* a, ggml_sort_order order) {
    return build(ctx, GGML_OP_ARGSORT, {a}, {order});
}

ggml_tensor* ggml_top_k(ggml_context* ctx, ggml_tensor* a, int k) {
    return build(ctx, GGML_OP_TOP_K, {a}, {}, {.shape = ir::Shape{k}});
}

ggml_tensor* ggml_argsort_top_k(ggml_context* ctx, ggml_tensor* a, int k) {
    return guard([&] {
        const Rollback rollback(ctx);
        ggml_tensor* order = new_node(ctx, GGML_OP_ARGSORT, {a}, {GGML_SORT_ORDER_DESC});
        if (k > a->ne[0]) fail("argsort_top_k: cannot choose {} elements from each row of {}", k, label(*a));
        ir::Layout first = layout_of(*order);
        first.shape[0] = k;
        return viewed(ctx, order, first, 0);
    });
}
