#pragma once

#include "ir/op.h"
#include "ir/ops/input.h"

namespace tenon::ir {

/// A function of the client's, with any inputs. Back ends run it through RunOptions::host_call.
struct HostCall {
    static constexpr std::string_view name = "custom";

    /// Which function; its meaning belongs to whoever made the Program.
    int32_t function;
    /// The most parts that the work may be split into, or 0 for any number.
    int32_t max_parts;
    TensorType output;

    TensorType result(const Inputs& /*any*/) const { return output; }
    bool operator==(const HostCall&) const = default;
};

/// Takes time, for tests of scheduling. Its result is its input.
struct Sleep {
    static constexpr std::string_view name = "sleep";
    static constexpr bool may_overwrite_input = true;

    int32_t microseconds;

    TensorType result(const Input& x) const { return x; }
};

}  // namespace tenon::ir
