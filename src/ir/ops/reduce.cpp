#include "ir/ops/reduce.h"

#include "base/error.h"

namespace tenon::ir {
namespace {

TensorType indices_into(const Input& x, const Shape& shape) {
    require(x.shape[0] <= INT32_MAX, "rows of {} are too long for 32-bit indices", x);
    return {Type::i32, shape};
}

}  // namespace

TensorType CountEqual::result(const Input& a, const Input& b) const {
    require_same_shape(a, b);
    return {Type::i64, {1, 1, 1, 1}};
}

TensorType CrossEntropy::result(const Input& logits, const Input& labels) const {
    if (labels.type == Type::i32) {
        require_shape(labels, {logits.rows(), 1, 1, 1}, "the list of classes");
    } else {
        require_same_shape(logits, labels);
    }
    return {logits.type, {1, 1, 1, 1}};
}

TensorType ArgMax::result(const Input& x) const {
    require_rank(x, 2, "the input");
    return indices_into(x, {x.shape[1], 1, 1, 1});
}

TensorType Argsort::result(const Input& x) const {
    require(needed >= 0 && needed <= x.shape[0], "cannot choose {} elements from each row of {}", needed, x);
    return indices_into(x, x.shape);
}

TensorType TopK::result(const Input& x) const {
    require(k >= 0 && k <= x.shape[0], "cannot choose {} elements from each row of {}", k, x);
    return indices_into(x, {k, x.shape[1], x.shape[2], x.shape[3]});
}

}  // namespace tenon::ir
