#include "ir/ops/matrix.h"

#include "base/error.h"

namespace tenon::ir {
namespace {

void require_equal_rows(const Input& a, const Input& b) {
    require(a.shape[0] == b.shape[0], "rows of {} have {} elements, rows of {} have {}", a, a.shape[0], b, b.shape[0]);
}

void require_shared_batches(const Input& a, const Input& b) {
    require(divides(a.shape[2], b.shape[2]) && divides(a.shape[3], b.shape[3]),
            "axes 2 and 3 of {} must divide those of {}", a, b);
}

}  // namespace

TensorType MulMat::result(const Input& weights, const Input& x) const {
    require_equal_rows(weights, x);
    require_shared_batches(weights, x);
    return {Type::f32, {weights.shape[1], x.shape[1], x.shape[2], x.shape[3]}};
}

TensorType MulMatId::result(const Input& experts, const Input& x, const Input& ids) const {
    require_rank(experts, 3, "the experts");
    require_rank(x, 3, "the activations");
    require_rank(ids, 2, "the ids");
    require_type(ids, Type::i32, "the ids");
    require_equal_rows(experts, x);
    require(ids.shape[1] == x.shape[2], "{} has {} tokens, but the ids {} have {}", x, x.shape[2], ids, ids.shape[1]);
    require(divides(x.shape[1], ids.shape[0]), "axis 1 of {} must divide axis 0 of the ids {}", x, ids);
    return {Type::f32, {experts.shape[1], ids.shape[0], x.shape[2], 1}};
}

TensorType OutProd::result(const Input& a, const Input& b) const {
    require(a.shape[1] == b.shape[1], "{} has {} rows, {} has {}", a, a.shape[1], b, b.shape[1]);
    require_shared_batches(a, b);
    return {Type::f32, {a.shape[0], b.shape[0], b.shape[2], b.shape[3]}};
}

TensorType SolveTriangular::result(const Input& a, const Input& b) const {
    require_shape(a, {b.shape[1], b.shape[1], b.shape[2], b.shape[3]}, "for this right-hand side, the triangle");
    return {Type::f32, b.shape};
}

TensorType Diagonal::result(const Input& x) const {
    require(x.shape[1] == 1, "axis 1 of {} must have length 1", x);
    return {x.type, {x.shape[0], x.shape[0], x.shape[2], x.shape[3]}};
}

}  // namespace tenon::ir
