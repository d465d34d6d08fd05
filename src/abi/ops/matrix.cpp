#include <cmath>

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::Operation read_tri(Slots s) {
    switch (s.integer(0)) {
        case GGML_TRI_TYPE_UPPER_DIAG: return operation(ir::Triangle{true, 0, 0});
        case GGML_TRI_TYPE_UPPER: return operation(ir::Triangle{true, 1, 0});
        case GGML_TRI_TYPE_LOWER_DIAG: return operation(ir::Triangle{false, 0, 0});
        case GGML_TRI_TYPE_LOWER: return operation(ir::Triangle{false, -1, 0});
        default: fail("tri: there is no triangle type {}", s.integer(0));
    }
}

/// Of a matrix that served several along axes 2 and 3.
Expression summed_over_batch(Expression shares, const ir::Shape& shape) {
    return shares.runs_summed(2, shape[2]).runs_summed(3, shape[3]);
}

void mul_mat_gradient(Chain& c) {
    const Expression weights = c.source(0);
    const Expression gradient = c.gradient.with_dense_rows();
    c.give(0, [&] {
        const Expression x = c.source(1).with_dense_rows();
        if (!ggml_is_matrix(weights)) return summed_over_batch(x.apply(GGML_OP_OUT_PROD, {gradient}), weights.shape());
        const auto as_matrix = [](Expression rows) { return rows.reshaped({rows->ne[0], ggml_nrows(rows), 1, 1}); };
        return as_matrix(x).apply(GGML_OP_OUT_PROD, {as_matrix(gradient)});
    });
    c.give(1, [&] { return weights.with_dense_rows().apply(GGML_OP_OUT_PROD, {gradient.transposed()}); });
}

void mul_mat_id_gradient(Chain& c) {
    const Expression gradient = c.gradient.with_dense_rows();
    c.give(0, [&] {
        return gradient.apply(GGML_OP_MUL_MAT_ID_BACK, {c.source(1), c.source(2)}, {}, {.shape = c.source(0).shape()});
    });
    c.give(1, [&] {
        const Expression transposed = c.source(0).floats().transposed().dense();
        return transposed.apply(GGML_OP_MUL_MAT_ID, {gradient, c.source(2)}).summed_to(c.source(1).shape());
    });
}

void out_prod_gradient(Chain& c) {
    const Expression gradient = c.gradient.with_dense_rows();
    c.give(0, [&] {
        return summed_over_batch(gradient.apply(GGML_OP_OUT_PROD, {c.source(1).transposed()}), c.source(0).shape());
    });
    c.give(1, [&] { return c.source(0).floats().apply(GGML_OP_MUL_MAT, {gradient}).transposed(); });
}

void diag_gradient(Chain& c) {
    const Expression whole = c.gradient.dense();
    ir::Layout diagonal = layout_of(*whole);
    diagonal.shape[0] = 1;
    diagonal.strides[1] += diagonal.strides[0];
    c.give(0, [&] { return whole.viewed(diagonal, 0).reshaped(c.source(0).shape()); });
}

/// `zeroing` keeps the same triangle.
template <ggml_op zeroing>
void triangle_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.apply(zeroing, {}, c.slot_values()); });
}

// A product's slots hold a precision and a hint. The first changes nothing: sums are always F32 or wider.
const Mapping mul_mat_op{GGML_OP_MUL_MAT, "MUL_MAT", "X*Y",
                         [](Slots s) { return operation(ir::MulMat{s.integer(1) == GGML_HINT_SRC0_IS_HADAMARD}); },
                         mul_mat_gradient};
const Mapping mul_mat_id_op{GGML_OP_MUL_MAT_ID, "MUL_MAT_ID", "X[i]*Y", no_slots<ir::MulMatId>, mul_mat_id_gradient};
const Mapping out_prod_op{GGML_OP_OUT_PROD, "OUT_PROD", "X*Y", no_slots<ir::OutProd>, out_prod_gradient};
const Mapping solve_tri_op{GGML_OP_SOLVE_TRI, "SOLVE_TRI", "A X = B, A triangular, solve X",
                           no_slots<ir::SolveTriangular>};
const Mapping diag_op{GGML_OP_DIAG, "DIAG", "diag(x)", no_slots<ir::Diagonal>, diag_gradient};
const Mapping tri_op{GGML_OP_TRI, "TRI", "tri(x)", read_tri, triangle_gradient<GGML_OP_TRI>};
const Mapping diag_mask_inf_op{GGML_OP_DIAG_MASK_INF, "DIAG_MASK_INF", "diag_mask_inf(x)",
                               [](Slots s) {
                                   return operation(ir::Triangle{false, s.integer(0), -INFINITY});
                               },
                               triangle_gradient<GGML_OP_DIAG_MASK_ZERO>};
const Mapping diag_mask_zero_op{GGML_OP_DIAG_MASK_ZERO, "DIAG_MASK_ZERO", "diag_mask_zero(x)",
                                [](Slots s) {
                                    return operation(ir::Triangle{false, s.integer(0), 0});
                                },
                                triangle_gradient<GGML_OP_DIAG_MASK_ZERO>};

}  // namespace

ggml_tensor* ggml_mul_mat(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_MUL_MAT, {a, b});
}

void ggml_mul_mat_set_hint(ggml_tensor* a, ggml_op_hint hint) {
    guard([&] {
        require_op(a, GGML_OP_MUL_MAT, "ggml_mul_mat_set_hint");
        a->op_params[1] = hint;
    });
}

ggml_tensor* ggml_mul_mat_id(ggml_context* ctx, ggml_tensor* as, ggml_tensor* b, ggml_tensor* ids) {
    return build(ctx, GGML_OP_MUL_MAT_ID, {as, b, ids});
}

ggml_tensor* ggml_out_prod(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_OUT_PROD, {a, b});
}

ggml_tensor* ggml_solve_tri(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, bool left, bool lower, bool uni) {
    return guard([&] {
        require(left && lower && !uni, "solve_tri: as in ggml, left and lower must be true and uni false");
        return new_node(ctx, GGML_OP_SOLVE_TRI, {a, b});
    });
}

ggml_tensor* ggml_diag(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_DIAG, {a});
}

ggml_tensor* ggml_tri(ggml_context* ctx, ggml_tensor* a, ggml_tri_type type) {
    return build(ctx, GGML_OP_TRI, {a}, {type});
}

ggml_tensor* ggml_diag_mask_inf(ggml_context* ctx, ggml_tensor* a, int n_past) {
    return build(ctx, GGML_OP_DIAG_MASK_INF, {a}, {n_past});
}

ggml_tensor* ggml_diag_mask_inf_inplace(ggml_context* ctx, ggml_tensor* a, int n_past) {
    return build_in_place(ctx, GGML_OP_DIAG_MASK_INF, {a}, {n_past});
}

ggml_tensor* ggml_diag_mask_zero(ggml_context* ctx, ggml_tensor* a, int n_past) {
    return build(ctx, GGML_OP_DIAG_MASK_ZERO, {a}, {n_past});
}

ggml_tensor* ggml_diag_mask_zero_inplace(ggml_context* ctx, ggml_tensor* a, int n_past) {
    return build_in_place(ctx, GGML_OP_DIAG_MASK_ZERO, {a}, {n_past});
}
