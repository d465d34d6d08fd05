#pragma once

#include "ir/ops/input.h"

namespace tenon::ir {

/// Shifts and scales each row to zero mean and unit variance: (x - mean) / sqrt(variance + epsilon).
struct Norm {
    static constexpr std::string_view name = "norm";
    static constexpr bool may_overwrite_input = true;

    float epsilon;

    TensorType result(const Input& x) const { return x; }
};

/// Scales each row to unit root-mean-square: x / sqrt(mean(x * x) + epsilon).
struct RmsNorm {
    static constexpr std::string_view name = "rms_norm";
    static constexpr bool may_overwrite_input = true;

    float epsilon;

    TensorType result(const Input& x) const { return x; }
};

/// Scales each row to unit length: x / max(length, epsilon).
struct L2Norm {
    static constexpr std::string_view name = "l2_norm";
    static constexpr bool may_overwrite_input = true;

    float epsilon;

    TensorType result(const Input& x) const { return x; }
};

/// Norm over groups of channels of [width, height, channels, images]. The last groups may be short or empty.
struct GroupNorm {
    static constexpr std::string_view name = "group_norm";
    static constexpr bool may_overwrite_input = true;

    int32_t groups;
    float epsilon;

    TensorType result(const Input& x) const;
};

}  // namespace tenon::ir
