#include <cmath>

#include "abi/ops/node.h"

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

// A product's slots hold a precision and a hint. Neither changes what it means: sums are always F32 or wider.
const Mapping mul_mat_op{GGML_OP_MUL_MAT, "MUL_MAT", "X*Y", no_slots<ir::MulMat>};
const Mapping mul_mat_id_op{GGML_OP_MUL_MAT_ID, "MUL_MAT_ID", "X[i]*Y", no_slots<ir::MulMatId>};
const Mapping out_prod_op{GGML_OP_OUT_PROD, "OUT_PROD", "X*Y", no_slots<ir::OutProd>};
const Mapping solve_tri_op{GGML_OP_SOLVE_TRI, "SOLVE_TRI", "A X = B, A triangular, solve X",
                           no_slots<ir::SolveTriangular>};
const Mapping diag_op{GGML_OP_DIAG, "DIAG", "diag(x)", no_slots<ir::Diagonal>};
const Mapping tri_op{GGML_OP_TRI, "TRI", "tri(x)", read_tri};
const Mapping diag_mask_inf_op{GGML_OP_DIAG_MASK_INF, "DIAG_MASK_INF", "diag_mask_inf(x)", [](Slots s) {
                                   return operation(ir::Triangle{false, s.integer(0), -INFINITY});
                               }};
const Mapping diag_mask_zero_op{GGML_OP_DIAG_MASK_ZERO, "DIAG_MASK_ZERO", "diag_mask_zero(x)", [](Slots s) {
                                    return operation(ir::Triangle{false, s.integer(0), 0});
                                }};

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
