#pragma once

#include <cstdint>

// The codebooks of the IQ1, IQ2 and IQ3 types. Data only, like blocks.h.
namespace tenon {

template <int Size, int Width>
struct Codebook {
    alignas(64) int8_t entries[Size][Width];
    /// The same with 16 / Width bits for each element, from the lowest up, which choose among `levels`. Digits of two
    /// bits may also be looked up times four.
    alignas(64) uint16_t digits[Size];
    /// The low bytes of the digits, and the high ones.
    alignas(64) uint8_t planes[2][Size];
    alignas(16) int8_t levels[16];
};

/// -8, 0 or 8: eight times the entries that blocks.h speaks of, which makes the shift an integer too.
extern const Codebook<2048, 8> iq1_codebook;

// Magnitudes.
extern const Codebook<256, 8> iq2_xxs_codebook;
extern const Codebook<512, 8> iq2_xs_codebook;
extern const Codebook<1024, 8> iq2_s_codebook;
extern const Codebook<256, 4> iq3_xxs_codebook;
extern const Codebook<512, 4> iq3_s_codebook;

}  // namespace tenon
