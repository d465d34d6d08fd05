#pragma once

#include "backends/cpu/simd/vector.h"

// Moving bytes and bits between lanes.
namespace tenon::cpu::TENON_ISA {

inline F32 splat_f16(uint16_t bits) {
#if defined(__AVX2__) || defined(__aarch64__)
    return AsF16::widen(bits - Halves{});
#else
    return splat(from_f16(bits));
#endif
}

/// Lane i is the 16 bytes at `base + offset(i)`. `offset` is a lambda without captures.
template <class Offset>
inline U8 gather_lanes(const void* base, Offset /*offset*/) {
    constexpr Offset at;
    const auto* bytes = static_cast<const std::byte*>(base);
#if defined(__AVX512F__)
    const auto lane = [&](int i) { return load<__m128i>(bytes + at(i)); };
    if constexpr (at(0) == at(1) && at(0) == at(2) && at(0) == at(3)) {
        return as<U8>(_mm512_broadcast_i32x4(lane(0)));
    } else if constexpr (at(0) == at(1) && at(2) == at(3)) {
        return as<U8>(_mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(lane(0)), 0xff00, lane(2)));
    } else if constexpr (at(0) == at(2) && at(1) == at(3)) {
        return as<U8>(_mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(lane(0)), 0xf0f0, lane(1)));
    } else if constexpr (at(1) == at(0) + 16 && at(2) == at(0) + 32 && at(3) == at(0) + 48) {
        return load<U8>(bytes + at(0));
    } else {
        const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(lane(0)), lane(1), 1);
        return as<U8>(_mm512_inserti32x4(_mm512_inserti32x4(two, lane(2), 2), lane(3), 3));
    }
#elif defined(__AVX2__)
    const auto first = load<__m128i>(bytes + at(0));
    if constexpr (at(0) == at(1)) return as<U8>(_mm256_broadcastsi128_si256(first));
    return as<U8>(_mm256_inserti128_si256(_mm256_castsi128_si256(first), load<__m128i>(bytes + at(1)), 1));
#else
    return load<U8>(bytes + at(0));
#endif
}

/// Lane i is the 16 bytes at `at` in `rows[i * step]`.
inline U8 lane_of_each(const std::byte* const* rows, [[maybe_unused]] int64_t step, int64_t at) {
#if defined(__AVX2__)
    const auto lane = [&](int i) { return load<__m128i>(rows[i * step] + at); };
#endif
#if defined(__AVX512F__)
    const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(lane(0)), lane(1), 1);
    return as<U8>(_mm512_inserti32x4(_mm512_inserti32x4(two, lane(2), 2), lane(3), 3));
#elif defined(__AVX2__)
    return as<U8>(_mm256_inserti128_si256(_mm256_castsi128_si256(lane(0)), lane(1), 1));
#else
    return load<U8>(rows[0] + at);
#endif
}

/// Half a vector from each.
inline U8 join_halves(const std::byte* first, const std::byte* second) {
#if defined(__AVX512F__)
    return as<U8>(_mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(first)), load<__m256i>(second), 1));
#else
    const Halves both[2] = {load<Halves>(first), load<Halves>(second)};
    return load<U8>(both);
#endif
}

/// Each even word, or each odd one, in the places of both. The load does that by itself.
template <int Odd>
inline U8 load_each_twice(const U8& words) {
#if defined(__AVX512F__)
    if constexpr (Odd == 0) return as<U8>(_mm512_moveldup_ps(load<__m512>(&words)));
    // Otherwise GCC loads once, and shuffles twice.
    const U8* again = &words;
    __asm__("" : "+r"(again));
    return as<U8>(_mm512_movehdup_ps(load<__m512>(again)));
#else
    return as<U8>(shuffle(as<U32>(words), [](int i) { return i / 2 * 2 + Odd; }));
#endif
}

/// GCC stores what the intrinsics give in one instruction, and a shuffle's result in two.
template <int Which>
inline Lane lane_of(U32 vector) {
#if defined(__AVX512F__)
    return as<Lane>(_mm512_extracti32x4_epi32(as<__m512i>(vector), Which));
#elif defined(__AVX2__)
    return as<Lane>(_mm256_extracti128_si256(as<__m256i>(vector), Which));
#else
    return vector;
#endif
}

#if defined(__AVX512F__)
/// Word i is the one at byte `offset(i)` of four blocks. It is one permutation of two loads within the blocks.
template <int Stride, class Offset>
inline __m512i permute_block_words(const void* blocks, Offset /*offset*/) {
    constexpr Offset at;
    constexpr int second = (4 * Stride < 128 ? 4 * Stride : 128) - 64;
    const auto indices = generate<U16>([&](int i) { return at(i) < 64 ? at(i) / 2 : 32 + (at(i) - second) / 2; });
    const auto first = load<__m512i>(blocks);
    if constexpr (at(31) < 64) return _mm512_permutexvar_epi16(as<__m512i>(indices), first);
    return _mm512_permutex2var_epi16(first, as<__m512i>(indices),
                                     load<__m512i>(static_cast<const std::byte*>(blocks) + second));
}
#endif

/// Lane i is the 16 bytes at `Offset` in the i-th of `lanes` blocks of `Stride` bytes.
template <int Stride, int Offset>
inline U8 gather_bytes(const void* blocks) {
#if defined(__AVX512F__)
    if constexpr (Stride % 2 == 0 && Offset % 2 == 0 && 3 * Stride + Offset + 16 <= 128) {
        return as<U8>(permute_block_words<Stride>(blocks, [](int i) { return i / 8 * Stride + Offset + i % 8 * 2; }));
    }
#endif
    return gather_lanes(blocks, [](int lane) { return lane * Stride + Offset; });
}

/// Every element of lane i is the F16 at `Offset` in the i-th of `lanes` blocks of `Stride` bytes.
template <int Stride, int Offset>
inline F32 gather_f16(const void* blocks) {
#if defined(__AVX512F__)
    const __m512i words = permute_block_words<Stride>(blocks, [](int i) { return i / 4 % 4 * Stride + Offset; });
    return _mm512_cvtph_ps(_mm512_castsi512_si256(words));
#else
    const auto* bytes = static_cast<const std::byte*>(blocks) + Offset;
#if defined(__AVX2__)
    const __m128i first = _mm_set1_epi16(load<int16_t>(bytes));
    return _mm256_cvtph_ps(_mm_blend_epi32(first, _mm_set1_epi16(load<int16_t>(bytes + Stride)), 0b1100));
#else
    return splat_f16(load<uint16_t>(bytes));
#endif
#endif
}

/// Byte i is from `set` if bit i % 8 of byte i of `bits` is set, and else from `clear`.
inline U8 choose_by_bits(U8 bits, U8 set, U8 clear) {
    const auto own_bit = generate<U8>([](int i) { return 1 << i % 8; });
#if defined(__AVX512F__)
    const __mmask64 chosen = _mm512_test_epi8_mask(as<__m512i>(bits), as<__m512i>(own_bit));
    return as<U8>(_mm512_mask_mov_epi8(as<__m512i>(clear), chosen, as<__m512i>(set)));
#else
    return (bits & own_bit) == own_bit ? set : clear;
#endif
}

inline U8 negate_by_bits(U8 bits, U8 bytes) {
#if defined(__AVX512F__)
    return choose_by_bits(bits, -bytes, bytes);
#else
    const auto own_bit = generate<U8>([](int i) { return 1 << i % 8; });
    const auto negative = as<U8>((bits & own_bit) == own_bit);
    return (bytes ^ negative) - negative;
#endif
}

/// For `choose_by_bits`, from four words of 32 bits: lane i gets half `Half` of word `First + i`.
template <int First, int Half>
inline U8 spread_bits(const void* words) {
    return shuffle(gather_lanes(words, [](int) { return 0; }),
                   [](int i) { return i / 16 * 16 + 4 * (First + i / 16) + 2 * Half + i % 16 / 8; });
}

/// Element i, of the integer type `Entry`, is loaded from `address(i)`. Gather instructions are slower than this.
template <class Entry, class Address>
inline U8 gather_entries(Address address) {
#if defined(__AVX512F__)
    if constexpr (sizeof(Entry) == 8) {
        __m512i entries = _mm512_set1_epi64(load<int64_t>(address(0)));
        unroll<7>([&](auto i) { entries = _mm512_mask_set1_epi64(entries, 2 << i, load<int64_t>(address(i + 1))); });
        return as<U8>(entries);
    }
#elif defined(__AVX2__)
    if constexpr (sizeof(Entry) == 8) {
        // A broadcast is only a load, and any port can blend.
        const auto everywhere = [&](int i) { return _mm256_set1_epi64x(load<int64_t>(address(i))); };
        __m256i entries = everywhere(0);
        unroll<3>(
            [&](auto i) { entries = _mm256_blend_epi32(entries, everywhere(i + 1), 12 << 2 * decltype(i)::value); });
        return as<U8>(entries);
    }
#endif
    using Entries = std::conditional_t<sizeof(Entry) == 8, U64, U32>;
    return as<U8>(generate<Entries>([&](int i) { return load<Entry>(address(i)); }));
}

/// Stops the compiler from picking the array's elements out of registers, which is slower than loading them.
template <class Array>
inline void keep_in_memory(Array& array) {
    __asm__("" : "+m"(array));
}

/// Element j of lane i is the F16 at `Offset` in the i-th block of `rows[j]`.
template <int Stride, int Offset>
inline F32 gather_f16_crosswise(const std::byte* const* rows) {
#if defined(__AVX512F__)
    static_assert(3 * Stride + Offset < 64);
    const auto indices =
        as<__m512i>(generate<U16>([](int i) { return i % 2 * 32 + (i / 4 % 4 * Stride + Offset) / 2; }));
    const auto two_rows = [&](int j) {
        return _mm512_castsi512_si256(
            _mm512_permutex2var_epi16(load<__m512i>(rows[j]), indices, load<__m512i>(rows[j + 1])));
    };
    return _mm512_cvtph_ps(_mm256_blend_epi32(two_rows(0), two_rows(2), 0b1010'1010));
#elif defined(__AVX2__)
    // One load has the first block's field in its first lane, and the second's in its second.
    constexpr int words[2] = {Offset / 2, (Stride + Offset - 16) / 2};
    static_assert(words[0] < 4 && words[1] < 4);
    const auto two_rows = [&](int j) {
        return _mm256_unpacklo_epi16(load<__m256i>(rows[j]), load<__m256i>(rows[j + 1]));
    };
    const auto four_rows = [&](int word) {
        return as<U64>(word < 2 ? _mm256_unpacklo_epi32(two_rows(0), two_rows(2))
                                : _mm256_unpackhi_epi32(two_rows(0), two_rows(2)));
    };
    return AsF16::widen(
        as<Halves>(__builtin_shufflevector(four_rows(words[0]), four_rows(words[1]), words[0] % 2, 6 + words[1] % 2)));
#else
    return AsF16::widen(generate<Halves>([&](int i) { return load<uint16_t>(rows[i % 4] + i / 4 * Stride + Offset); }));
#endif
}

/// The F16 in the low or the high half of each element. All lanes must be the same.
template <int Half>
inline F32 widen_repeated_f16(U32 words) {
    const U16 packed = shuffle(as<U16>(words), [](int i) { return i / 8 * 8 + i % 4 * 2 + Half; });
    return AsF16::widen(load<Halves>(&packed));
}

/// Each byte of `indices`, from 0 to 15, chooses a byte from its own lane of `table`.
inline U8 look_up(U8 table, U8 indices) {
#if defined(__AVX512F__)
    return as<U8>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(indices)));
#elif defined(__AVX2__)
    return as<U8>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(indices)));
#elif defined(__aarch64__)
    return vqtbl1q_u8(table, indices);
#else
    return generate<U8>([&](int i) { return table[indices[i]]; });
#endif
}

/// In lane i, moves bits `from(i)` and up of each byte to `To` and up, keeping `Count` of them.
template <int To, int Count, class From>
inline U8 move_bits(U8 bytes, From /*from*/) {
    constexpr From from;
    constexpr uint32_t mask = (((1U << Count) - 1) << To) * 0x01010101U;
    const auto words = as<U32>(bytes);
#if defined(__AVX512F__)
    if constexpr (from(0) != from(1) || from(0) != from(2) || from(0) != from(3)) {
        const auto turns = generate<U32>([&](int i) { return (from(i / 4) - To) & 31; });
        return as<U8>(as<U32>(_mm512_rorv_epi32(as<__m512i>(words), as<__m512i>(turns))) & mask);
    }
#elif defined(__AVX2__)
    // Shifts that differ between lanes take a Zen 2 two cycles each.
    if constexpr (from(0) != from(1) && Count == 1) {
        const auto own = generate<U8>([&](int i) { return 1 << from(i / 16); });
        // The top bit is negative, and turns the sign back.
        const auto moved = generate<U8>([&](int i) { return from(i / 16) == 7 ? -(1 << To) : 1 << To; });
        return as<U8>(_mm256_sign_epi8(as<__m256i>(moved), as<__m256i>(bytes & own)));
    } else if constexpr (from(0) != from(1) && Count == 2 && from(0) / 4 == from(1) / 4) {
        const auto moved = generate<U8>([&](int i) { return (i % 16 >> from(i / 16) % 4 & 3) << To; });
        return look_up(moved, as<U8>(words >> from(0) / 4 * 4 & 0x0f0f0f0f));
    }
#endif
    const auto right = generate<U32>([&](int i) { return from(i / 4) > To ? from(i / 4) - To : 0; });
    const auto left = generate<U32>([&](int i) { return from(i / 4) < To ? To - from(i / 4) : 0; });
    return as<U8>(words >> right << left & mask);
}

/// The elements of four vectors in order. They must be within the range of a signed byte.
inline U8 to_bytes(const I32* four) {
#if defined(__AVX512F__)
    const auto words = [&](int i) { return _mm512_packs_epi32(as<__m512i>(four[i]), as<__m512i>(four[i + 1])); };
    const auto mixed = as<U32>(_mm512_packs_epi16(words(0), words(2)));
    return as<U8>(shuffle(mixed, [](int i) { return i % lanes * 4 + i / lanes; }));
#elif defined(__AVX2__)
    const auto words = [&](int i) { return _mm256_packs_epi32(as<__m256i>(four[i]), as<__m256i>(four[i + 1])); };
    const auto mixed = as<U32>(_mm256_packs_epi16(words(0), words(2)));
    return as<U8>(shuffle(mixed, [](int i) { return i % lanes * 4 + i / lanes; }));
#else
    const auto words = [&](int i) {
        return as<U8>(shuffle(as<U16>(four[i]), as<U16>(four[i + 1]), [](int j) { return 2 * j; }));
    };
    return shuffle(words(0), words(2), [](int j) { return 2 * j; });
#endif
}

}  // namespace tenon::cpu::TENON_ISA
