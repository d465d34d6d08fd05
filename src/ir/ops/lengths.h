#pragma once

#include <cstdint>

#include "base/error.h"

// Arithmetic for shape rules. One tensor's lengths can always be multiplied together, but not those of two, nor a
// length and a parameter.
namespace tenon::ir {

template <class... Rest>
int64_t product(int64_t value, Rest... rest) {
    require((!__builtin_mul_overflow(value, rest, &value) && ...), "a size overflows 64 bits");
    return value;
}

template <class... Rest>
int64_t sum(int64_t value, Rest... rest) {
    require((!__builtin_add_overflow(value, rest, &value) && ...), "a size overflows 64 bits");
    return value;
}

}  // namespace tenon::ir
