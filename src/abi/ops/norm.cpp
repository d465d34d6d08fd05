#include <cmath>

#include "abi/ops/chain.h"
#include "base/arithmetic.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

template <ggml_op back>
void norm_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.with_dense_rows().apply(back, {c.source(0)}, c.slot_values()); });
}

void l2_norm_gradient(Chain& c) {
    const Expression x = c.source(0).floats();
    const Expression squares = x.apply(GGML_OP_SQR).apply(GGML_OP_SUM_ROWS);
    c.as(x / squares.clamped(c.slots.real(0) * c.slots.real(0), INFINITY).apply(GGML_OP_SQRT));
}

/// A group is one long row.
void group_norm_gradient(Chain& c) {
    const ir::Shape shape = c.result.shape();
    const auto of_groups = [&](int64_t first, int64_t groups, int64_t size) {
        const ir::Shape rows{shape[0] * shape[1] * size, groups, shape[3], 1};
        const auto part = [&](Expression all) { return all.sliced(2, first, groups * size).reshaped(rows); };
        return part(c.gradient)
            .apply(GGML_OP_NORM_BACK, {part(c.source(0))}, {c.slots.real(1)})
            .reshaped({shape[0], shape[1], groups * size, shape[3]});
    };
    const int64_t size = divide_up(shape[2], c.slots.integer(0));
    const int64_t rest = shape[2] % size;
    const Expression whole = of_groups(0, shape[2] / size, size);
    c.give(0,
           [&] { return rest == 0 ? whole : whole.apply(GGML_OP_CONCAT, {of_groups(shape[2] - rest, 1, rest)}, {2}); });
}

const Mapping norm_op{GGML_OP_NORM, "NORM", "norm(x)", [](Slots s) { return operation(ir::Norm{s.real(0)}); },
                      norm_gradient<GGML_OP_NORM_BACK>};
const Mapping rms_norm_op{GGML_OP_RMS_NORM, "RMS_NORM", "rms_norm(x)",
                          [](Slots s) { return operation(ir::RmsNorm{s.real(0)}); },
                          norm_gradient<GGML_OP_RMS_NORM_BACK>};
const Mapping l2_norm_op{GGML_OP_L2_NORM, "L2_NORM", "l2_norm(x)",
                         [](Slots s) { return operation(ir::L2Norm{s.real(0)}); }, l2_norm_gradient};
const Mapping group_norm_op{GGML_OP_GROUP_NORM, "GROUP_NORM", "group_norm(x)",
                            [](Slots s) {
                                return operation(ir::GroupNorm{s.integer(0), s.real(1)});
                            },
                            group_norm_gradient};

}  // namespace

ggml_tensor* ggml_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_NORM, {a}, {eps});
}

ggml_tensor* ggml_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_NORM, {a}, {eps});
}

ggml_tensor* ggml_rms_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_RMS_NORM, {a}, {eps});
}

ggml_tensor* ggml_rms_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_RMS_NORM, {a}, {eps});
}

ggml_tensor* ggml_l2_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_L2_NORM, {a}, {eps});
}

ggml_tensor* ggml_l2_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_L2_NORM, {a}, {eps});
}

ggml_tensor* ggml_group_norm(ggml_context* ctx, ggml_tensor* a, int n_groups, float eps) {
    return build(ctx, GGML_OP_GROUP_NORM, {a}, {n_groups, eps});
}

ggml_tensor* ggml_group_norm_inplace(ggml_context* ctx, ggml_tensor* a, int n_groups, float eps) {
    return build_in_place(ctx, GGML_OP_GROUP_NORM, {a}, {n_groups, eps});
}
