#include "ir/ops/optimizer.h"

namespace tenon::ir {
namespace {

template <class Settings>
TensorType updated(const Input& target, const Input& source, const Input& settings) {
    require_same_shape(target, source);
    require_type(settings, Type::f32, "the settings");
    require_shape(settings, {sizeof(Settings) / sizeof(float), 1, 1, 1}, "the settings");
    return target;
}

}  // namespace

TensorType Moment::result(const Input& moment, const Input& gradient, const Input& settings) const {
    return updated<AdamWSettings>(moment, gradient, settings);
}

TensorType AdamW::result(const Input& weights, const Input& first, const Input& second, const Input& settings) const {
    require_same_shape(first, second);
    return updated<AdamWSettings>(weights, first, settings);
}

TensorType Sgd::result(const Input& weights, const Input& gradient, const Input& settings) const {
    return updated<SgdSettings>(weights, gradient, settings);
}

}  // namespace tenon::ir
