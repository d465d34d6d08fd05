#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/layout.h"

// What shape rules are written with. A rule sees types and shapes only: an op means the same whatever the strides,
// and a kernel that needs a particular layout must check for it.
namespace tenon::ir {

struct Input : TensorType {
    /// Null or empty where unknown.
    const char* name;
};

/// Among the ids of chosen experts: a slot that is not used.
inline constexpr int32_t no_expert = -1;

using OptionalInput = std::optional<Input>;

/// For example "'ffn_up' f32[576, 12]".
std::string describe(const Input& input);

/// Whether some number of copies of `part` make up `whole`.
inline bool divides(int64_t part, int64_t whole) {
    return part == whole || (part > 0 && whole % part == 0);
}

/// Whether copies of `part` along each axis make up `whole`.
bool tiles(const TensorType& part, const TensorType& whole);

/// `role` is what the op calls the input, such as "the mask".
void require_type(const Input& input, Type type, std::string_view role);
void require_shape(const Input& input, const Shape& shape, std::string_view role);
/// The axes from `rank` on must have length 1.
void require_rank(const Input& input, int rank, std::string_view role);
void require_same_shape(const Input& a, const Input& b);

}  // namespace tenon::ir
