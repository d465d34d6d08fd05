#pragma once

#include "backends/cpu/simd/bytes.h"
#include "types/codebooks.h"

// With AVX-512, permuting a whole codebook's packed entries is quicker than loading 32 entries one by one.
namespace tenon::cpu::TENON_ISA {

#if defined(__AVX512F__)
/// The words that the low bits of `numbers` choose from a table of `Size`.
template <int Size>
inline U16 look_up_words(const uint16_t* table, U16 numbers) {
    if constexpr (Size == 64) {
        return as<U16>(
            _mm512_permutex2var_epi16(load<__m512i>(table), as<__m512i>(numbers), load<__m512i>(table + 32)));
    } else {
        const __mmask32 upper = _mm512_test_epi16_mask(as<__m512i>(numbers), _mm512_set1_epi16(Size / 2));
        return as<U16>(_mm512_mask_mov_epi16(as<__m512i>(look_up_words<Size / 2>(table, numbers)), upper,
                                             as<__m512i>(look_up_words<Size / 2>(table + Size / 2, numbers))));
    }
}

/// From 32 bytes.
inline U16 words_of_bytes(const void* bytes) {
    return as<U16>(_mm512_cvtepu8_epi16(load<__m256i>(bytes)));
}

/// The magnitudes of one half of each block in group `G`. `digits` has the entries of that group if they have four
/// weights each, and else those of the whole unit.
template <int G, int Half, int Size, int Width>
inline U8 magnitudes_of(const Codebook<Size, Width>& book, U16 digits) {
    const U8 levels = gather_lanes(book.levels, [](int) { return 0; });
    if constexpr (Width == 4) {
        return look_up(levels, shuffle(as<U8>(digits & 0x0f0f), as<U8>(digits >> 4 & 0x0f0f), [](int i) {
                           return i % 2 * vector_bytes + i / 16 * 16 + 8 * Half + i % 16 / 2;
                       }));
    } else {
        const auto own = as<U8>(shuffle(as<U64>(digits), [](int i) { return G * lanes + i / 2; }));
        const U8 repeated = shuffle(own, [](int i) { return i / 16 * 16 + 4 * Half + i % 16 / 4; });
        const auto alone = as<U32>(repeated) & 0xc0300c03;
        return look_up(levels, as<U8>((alone | alone >> 4) & 0x0f0f0f0f));
    }
}
#endif

}  // namespace tenon::cpu::TENON_ISA
