#pragma once

#include "ir/ops/input.h"

// Steps of optimisers. The output of each is its first input. Their `settings` are a tensor, since they change from
// one run to the next.
namespace tenon::ir {

/// What the settings of Moment and AdamW hold.
struct AdamWSettings {
    float rate;
    float beta1;
    float beta2;
    float epsilon;
    float decay;
    /// 1 / (1 - beta^step), for each moment.
    float correction1;
    float correction2;
};

struct SgdSettings {
    float rate;
    float decay;
};

/// A running mean: moment * beta + g * (1 - beta), where g is the gradient or, for the `second` moment, its square.
struct Moment {
    static constexpr std::string_view name = "moment";

    bool second;

    TensorType result(const Input& moment, const Input& gradient, const Input& settings) const;
};

/// weights * (1 - rate * decay) - rate * m / (sqrt(v) + epsilon), where m and v are the moments times their
/// corrections.
struct AdamW {
    static constexpr std::string_view name = "opt_step_adamw";

    TensorType result(const Input& weights, const Input& first, const Input& second, const Input& settings) const;
};

/// weights * (1 - rate * decay) - rate * gradient.
struct Sgd {
    static constexpr std::string_view name = "opt_step_sgd";

    TensorType result(const Input& weights, const Input& gradient, const Input& settings) const;
};

}  // namespace tenon::ir
