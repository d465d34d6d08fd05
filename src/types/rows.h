#pragma once

#include <cstdint>
#include <optional>

#include "types/type.h"

// Work on whole rows of any type, through the type table. Counts are in elements, and are whole blocks.
namespace tenon {

/// Portable and not tuned: the kernels of the back ends are elsewhere.
float dot(Type a_type, const void* a, Type b_type, const void* b, int64_t count);

/// The index of the first block (or element, for an unquantised type) that decodes to a NaN or an infinity because
/// it holds one.
std::optional<int64_t> find_non_finite_block(Type type, const void* blocks, int64_t count);

}  // namespace tenon
