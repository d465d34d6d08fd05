// What the compiler expects of a C library. Debian has none for Hexagon.

#include <stddef.h>

#include <cstdint>

namespace {

template <class Unit>
void copy_units(void* to, const void* from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(Unit); ++i) static_cast<Unit*>(to)[i] = static_cast<const Unit*>(from)[i];
}

}  // namespace

extern "C" {

void* memcpy(void* to, const void* from, size_t bytes) {
    const uintptr_t low_bits = reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | bytes;
    if (low_bits % 8 == 0) {
        copy_units<uint64_t>(to, from, bytes);
    } else if (low_bits % 4 == 0) {
        copy_units<uint32_t>(to, from, bytes);
    } else {
        copy_units<char>(to, from, bytes);
    }
    return to;
}

[[gnu::alias("memcpy")]] void* __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void*, const void*, size_t);

void* memmove(void* to, const void* from, size_t bytes) {
    if (to <= from) return memcpy(to, from, bytes);
    while (bytes-- > 0) static_cast<char*>(to)[bytes] = static_cast<const char*>(from)[bytes];
    return to;
}

void* memset(void* to, int value, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) static_cast<char*>(to)[i] = static_cast<char>(value);
    return to;
}

uint32_t __hexagon_udivsi3(uint32_t dividend, uint32_t divisor) {
    if (dividend < divisor) return 0;
    if ((divisor & (divisor - 1)) == 0) return dividend >> __builtin_ctz(divisor);
    uint32_t quotient = 0;
    for (int shift = __builtin_clz(divisor) - __builtin_clz(dividend); shift >= 0; --shift) {
        if (dividend < divisor << shift) continue;
        dividend -= divisor << shift;
        quotient |= 1U << shift;
    }
    return quotient;
}

uint32_t __hexagon_umodsi3(uint32_t dividend, uint32_t divisor) {
    return dividend - __hexagon_udivsi3(dividend, divisor) * divisor;
}
}
