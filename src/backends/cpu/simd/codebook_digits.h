#pragma once

#include "backends/cpu/simd/bytes.h"
#include "types/codebooks.h"

// With AVX-512, permuting a whole codebook's packed entries is quicker than loading 32 entries one by one.
namespace tenon::cpu::TENON_ISA {

#if defined(__AVX512VBMI__)
inline constexpr bool has_byte_permutations = true;
#else
inline constexpr bool has_byte_permutations = false;
#endif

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

#if defined(__AVX512VBMI__)
/// The bytes that the low bits of `numbers` choose from a table of `Size`. Their ninth bits are in `ninth`.
template <int Size>
inline U8 look_up_bytes(const uint8_t* table, U8 numbers, uint64_t ninth) {
    if constexpr (Size == 128) {
        return as<U8>(_mm512_permutex2var_epi8(load<__m512i>(table), as<__m512i>(numbers), load<__m512i>(table + 64)));
    } else {
        const auto half = [&](int at) { return as<__m512i>(look_up_bytes<Size / 2>(table + at, numbers, ninth)); };
        return as<U8>(_mm512_mask_mov_epi8(half(0), Size == 256 ? _mm512_movepi8_mask(as<__m512i>(numbers)) : ninth,
                                           half(Size / 2)));
    }
}

/// For group `G`, each eight bytes get the digits of the eight weights that they stand for in the first half of a
/// block, and from bit 32 on those in the second.
template <int G, int Size, int Width, class Entries>
inline U8 spread_digits(const Codebook<Size, Width>& book, const Entries& entries) {
    if constexpr (Width == 4) {
        const auto plane = [&](int i) {
            return look_up_bytes<Size>(book.planes[i], entries.low_numbers(), entries.ninth_bits());
        };
        return shuffle(plane(0), plane(1), [](int i) {
            return i % 2 * vector_bytes + 32 * G + i / 16 * 8 + i % 8 / 4 * 4 + i % 16 / 8 * 2 + i % 4 / 2;
        });
    } else {
        return as<U8>(shuffle(look_up_words<Size>(book.digits, entries.numbers(0)),
                              [](int i) { return 16 * G + i / 8 * 4 + i % 4 / 2 * 2 + i % 8 / 4; }));
    }
}

/// Byte i is the eight bits from `first(i)` on of the eight bytes that it lies in.
template <class First>
inline U8 bit_fields(U8 bytes, First first) {
    return as<U8>(_mm512_multishift_epi64_epi8(as<__m512i>(generate<U8>(first)), as<__m512i>(bytes)));
}

/// `zero` plus the weights of one half of each block. Each word of `signs` has those of its lane's block.
template <int Half, int Size, int Width>
inline U8 signed_levels(const Codebook<Size, Width>& book, U8 digits, U8 signs, uint8_t zero) {
    constexpr int digit_mask = Width == 4 ? 7 : 3;
    // A digit's bits, and its sign as the fourth, choose from the levels and their negatives.
    const U8 magnitudes =
        shuffle(gather_lanes(book.levels, [](int) { return 0; }), [](int i) { return i / 16 * 16 + (i & digit_mask); });
    const U8 table = generate<U8>([](int i) { return i & 8; }) == 0 ? zero + magnitudes : zero - magnitudes;
    const U8 own_digits = bit_fields(digits, [](int i) { return 32 * Half + i % 8 * 16 / Width; });
    const U8 own_signs = bit_fields(signs, [](int i) { return (16 * Half + i % 16 - 3) & 63; });
    const U8 indices = (own_digits & 7) | (own_signs & 0xf8);
    return as<U8>(_mm512_permutexvar_epi8(as<__m512i>(indices), as<__m512i>(table)));
}
#endif

}  // namespace tenon::cpu::TENON_ISA
