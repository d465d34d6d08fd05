#include "ir/ops/gradient.h"

#include <algorithm>

#include "base/error.h"
#include "ir/ops/attention.h"
#include "ir/ops/lengths.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/reduce.h"

namespace tenon::ir {
namespace {

TensorType alike(const Input& gradient, const Input& x) {
    require_same_shape(gradient, x);
    return gradient;
}

}  // namespace

TensorType RepeatBack::result(const Input& gradient) const {
    const TensorType part{gradient.type, shape};
    require(tiles(part, gradient), "{} is not made of copies of {}", gradient, part);
    return part;
}

TensorType UnaryBack::result(const Input& gradient, const Input& x) const {
    forward.result(x);
    return alike(gradient, x);
}

TensorType NormBack::result(const Input& gradient, const Input& x) const {
    return alike(gradient, x);
}

TensorType SoftMaxBack::result(const Input& gradient, const Input& y) const {
    return alike(gradient, y);
}

TensorType CrossEntropyBack::result(const Input& gradient, const Input& logits, const Input& labels) const {
    require_shape(gradient, CrossEntropy{}.result(logits, labels).shape, "the gradient");
    return logits;
}

TensorType GetRowsBack::result(const Input& gradient, const Input& indices) const {
    require_type(indices, Type::i32, "the indices");
    require_shape(indices, {std::min(indices.shape[0], gradient.shape[1]), gradient.shape[2], gradient.shape[3], 1},
                  "the indices");
    return {Type::f32, {gradient.shape[0], table_rows, gradient.shape[2], gradient.shape[3]}};
}

TensorType ExpertsBack::result(const Input& gradient, const Input& x, const Input& ids) const {
    require_type(ids, Type::i32, "the ids");
    require_rank(x, 3, "the input");
    require_shape(ids, {ids.shape[0], x.shape[2], 1, 1}, "the ids");
    require_shape(gradient, {gradient.shape[0], ids.shape[0], ids.shape[1], 1}, "the gradient");
    require(divides(x.shape[1], ids.shape[0]), "the rows of {} cannot be shared among the slots of {}", x, ids);
    return {Type::f32, {x.shape[0], gradient.shape[0], experts, 1}};
}

TensorType Im2ColBack::result(const Input& gradient, const Input& kernel) const {
    require(axes >= 1 && axes <= 3, "a kernel cannot move along {} axes", axes);
    const Input image{{Type::f32, shape}, nullptr};
    const int64_t taps = std::max<int64_t>(kernel.shape[0] * kernel.shape[1] * kernel.shape[2], 1);
    const auto channels = static_cast<int32_t>(gradient.shape[0] / taps);
    const TensorType patches = axes == 3 ? Im2Col3d{slides, channels, Type::f32}.result(kernel, image)
                                         : Im2Col{slides[0], slides[1], axes == 2, Type::f32}.result(kernel, image);
    require_shape(gradient, patches.shape, "the gradient");
    return image;
}

TensorType PoolBack::result(const Input& gradient, const Input& image) const {
    require_shape(gradient, forward.result(image).shape, "the gradient");
    return {Type::f32, image.shape};
}

TensorType FlashAttentionBack::result(const Input& q, const Input& k, const Input& v, const OptionalInput& mask,
                                      const Input& gradient) const {
    require_shape(gradient, FlashAttention{scale, max_bias, 0}.result(q, k, v, mask, {}, {}).shape, "the gradient");
    return {Type::f32,
            {std::max(k.shape[0], v.shape[0]), sum(q.shape[1], k.shape[1], v.shape[1]), q.shape[2], q.shape[3]}};
}

TensorType GatedDeltaNetBack::result(const Input& q, const Input& k, const Input& v, const Input& gate,
                                     const Input& beta, const Input& state, const Input& gradient) const {
    require_shape(gradient, GatedDeltaNet{1, true, true}.result(q, k, v, gate, beta, state).shape, "the gradient");
    return {Type::f32, {sum(product(v.shape[0], 3), gate.shape[0], 1), v.shape[1], v.shape[2], v.shape[3]}};
}

}  // namespace tenon::ir
