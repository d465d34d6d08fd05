#include "ir/ops/attention.h"

#include <bit>
#include <cmath>

#include "base/error.h"

namespace tenon::ir {
namespace {

void check_mask_and_sinks(const TensorType& scores, float max_bias, const OptionalInput& mask,
                          const OptionalInput& sinks) {
    require(mask || !(max_bias > 0), "ALiBi (max_bias {}) needs a mask", max_bias);
    if (mask) {
        require(mask->shape[0] >= scores.shape[0] && mask->shape[1] >= scores.shape[1] &&
                    divides(mask->shape[2], scores.shape[2]) && divides(mask->shape[3], scores.shape[3]),
                "the mask {} does not cover the scores {}", *mask, scores);
    }
    if (sinks) {
        require_type(*sinks, Type::f32, "the sinks");
        require((sinks->empty() ? 0 : sinks->shape[0]) == scores.shape[2],
                "the sinks must be one for each head, {} in all, not {}", scores.shape[2], *sinks);
    }
}

}  // namespace

float alibi_slope(float max_bias, int64_t head, int64_t heads) {
    if (!(max_bias > 0)) return 1;
    // A power of two of the heads get slopes in geometric steps down to 2^-max_bias; the rest fall halfway between.
    const auto regular = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
    const double steps = head < regular ? static_cast<double>(head + 1) : static_cast<double>(head - regular) + 0.5;
    return static_cast<float>(std::exp2(-max_bias * steps / static_cast<double>(regular)));
}

TensorType SoftMax::result(const Input& x, const OptionalInput& mask, const OptionalInput& sinks) const {
    if (mask) {
        require(mask->type == Type::f16 || mask->type == Type::f32, "the mask must be f16 or f32, not {}", *mask);
        require(mask->shape[0] == x.shape[0], "rows of {} and of the mask {} differ in length", x, *mask);
    }
    check_mask_and_sinks(x, max_bias, mask, sinks);
    return x;
}

TensorType FlashAttention::result(const Input& q, const Input& k, const Input& v, const OptionalInput& mask,
                                  const OptionalInput& sinks, const OptionalInput& key_rows) const {
    require(q.shape[0] == k.shape[0], "rows of the queries {} and the keys {} differ in length", q, k);
    require(k.shape[1] == v.shape[1], "the keys {} and the values {} differ in number", k, v);
    for (const Input* shared : {&k, &v}) {
        require(divides(shared->shape[2], q.shape[2]) && shared->shape[3] == (key_rows ? 1 : q.shape[3]),
                "the heads and sequences of {} do not match those of the queries {}", *shared, q);
    }
    if (mask) require_type(*mask, Type::f16, "the mask");
    if (key_rows) {
        require_type(*key_rows, Type::i32, "the list of rows");
        require_shape(*key_rows, {key_rows->shape[0], q.shape[3], 1, 1}, "the list of rows");
        require(mask.has_value(), "the list of rows {} needs a mask", *key_rows);
        require(k.shape[1] > 0, "the keys {} have no rows to list", k);
    }
    const int64_t keys = key_rows ? key_rows->shape[0] : k.shape[1];
    check_mask_and_sinks({Type::f32, {keys, q.shape[1], q.shape[2], q.shape[3]}}, max_bias, mask, sinks);
    return {Type::f32, {v.shape[0], q.shape[2], q.shape[1], q.shape[3]}};
}

}  // namespace tenon::ir
