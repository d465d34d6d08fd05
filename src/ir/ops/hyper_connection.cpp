#include "ir/ops/hyper_connection.h"

#include <cmath>

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

void require_floats(const Input& input, const Shape& shape, std::string_view role) {
    require_type(input, Type::f32, role);
    require_shape(input, shape, role);
}

}  // namespace

TensorType HyperConnectionWeights::result(const Input& mixes, const Input& scale, const Input& base) const {
    const int64_t length = mixes.shape[0];
    const int64_t streams = std::llround(std::sqrt(static_cast<double>(length) + 1)) - 1;
    require(streams > 0 && product(streams + 2, streams) == length,
            "rows of {} do not have (2 + n) * n elements for any number n of streams", mixes);
    require(iterations > 0, "there must be at least one iteration, not {}", iterations);
    require_floats(mixes, {length, mixes.shape[1], 1, 1}, "the mixes");
    require_floats(scale, {scale.shape[0] < 3 ? 3 : scale.shape[0], 1, 1, 1}, "the scales");
    require_floats(base, {length, 1, 1, 1}, "the base");
    return {Type::f32, {streams, streams, mixes.shape[1], 1}};
}

TensorType HyperConnectionRead::result(const Input& streams, const Input& weights) const {
    const auto [d, count, tokens, one] = streams.shape;
    require_floats(streams, {d, count, tokens, 1}, "the streams");
    require_floats(weights, gated ? streams.shape : Shape{count, tokens, 1, 1}, gated ? "the gate" : "the weights");
    return {Type::f32, {d, tokens, 1, 1}};
}

TensorType HyperConnectionWrite::result(const Input& x, const Input& streams, const Input& shares,
                                        const OptionalInput& mixing) const {
    const auto [d, count, tokens, one] = streams.shape;
    require_floats(streams, {d, count, tokens, 1}, "the streams");
    require_floats(x, {d, tokens, 1, 1}, "the layer's result");
    require_floats(shares, {count, tokens, 1, 1}, "the shares");
    if (mixing) require_floats(*mixing, {count, count, tokens, 1}, "the mixing");
    return streams;
}

}  // namespace tenon::ir
