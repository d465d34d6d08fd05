#pragma once

#include <cstdint>

// The vector unit, as the compiler's vector types. Only integer instructions of v66 are used: qemu runs no others.
namespace tenon::hexagon::dsp {

inline constexpr uint32_t vector_bytes = 128;

using Bytes [[gnu::vector_size(vector_bytes)]] = uint8_t;
using Words [[gnu::vector_size(vector_bytes)]] = int32_t;

inline Bytes load_unaligned(const void* address) {
    using Unaligned [[gnu::vector_size(vector_bytes), gnu::aligned(1)]] = uint8_t;
    return *static_cast<const Unaligned*>(address);
}

struct BytePair {
    Bytes first;
    Bytes second;
};

inline Words words(Bytes bytes) {
    return __builtin_bit_cast(Words, bytes);
}

inline Bytes bytes(Words words) {
    return __builtin_bit_cast(Bytes, words);
}

/// The first `count` bytes of `head`, fewer than all, and the rest of `tail`.
inline Bytes splice(Bytes head, Bytes tail, int count) {
    return bytes(
        __builtin_HEXAGON_V6_vmux_128B(__builtin_HEXAGON_V6_pred_scalar2_128B(count), words(head), words(tail)));
}

/// vshuff: takes runs of `run` bytes from `a` and `b` in turn.
inline BytePair interleave(Bytes a, Bytes b, int run) {
    const auto both = __builtin_HEXAGON_V6_vshuffvdd_128B(words(b), words(a), -run);
    return {bytes(__builtin_HEXAGON_V6_lo_128B(both)), bytes(__builtin_HEXAGON_V6_hi_128B(both))};
}

/// The sums of neighbouring words: those of `a`, then those of `b`.
inline Words add_neighbours(Words a, Words b) {
    const auto even_and_odd = __builtin_HEXAGON_V6_vdealvdd_128B(b, a, -4);
    return __builtin_HEXAGON_V6_lo_128B(even_and_odd) + __builtin_HEXAGON_V6_hi_128B(even_and_odd);
}

/// vrmpy: each word is the sum of four products of signed bytes.
inline Words dot_fours(Bytes a, Bytes b) {
    return __builtin_HEXAGON_V6_vrmpybv_128B(words(a), words(b));
}

}  // namespace tenon::hexagon::dsp
