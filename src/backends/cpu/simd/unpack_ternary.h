#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the types whose weights are -1, 0 or 1. They are coded as 0, 1 and 2.
namespace tenon::cpu::TENON_ISA {

template <class B>
struct TernaryBlocks : LargeBlocks<B> {
    static constexpr Coding coding{2, 1, false, false};

    TernaryBlocks(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks<B>(bytes) {}

    /// The block that a lane of group `G` lies in. A group lies in one, or has a half in each of two.
    template <int G>
    static const B& block_of(const void* unit, int lane = 0) {
        return static_cast<const B*>(unit)[(G * lanes + lane) * block_elements / B::elements];
    }

    /// What `value_of` gives for the block of each element's lane.
    template <class ValueOf>
    static F32 by_block(ValueOf value_of) {
        if constexpr (lanes * block_elements <= B::elements) return value_of(0);
        return shuffle(value_of(0), value_of(lanes - 1), [](int i) { return i < width / 2 ? i : width + i; });
    }

    template <int G>
    WeightGroup with_scale(U8 first, U8 second) const {
        return {
            {first, second}, {by_block([&](int lane) { return splat_f16(block_of<G>(this->unit, lane).scale); })}, {}};
    }

    struct Crosswise {
        const std::byte* const* units;

        explicit Crosswise(const std::byte* const* rows) : units(rows) {}

        template <int G, int>
        CrossFactors factors() const {
            using Quads = uint64_t __attribute__((vector_size(sizeof(Halves))));
            const auto scales_of = [&](int lane) {
                uint64_t four = 0;
                unroll<4>([&](auto r) { four |= uint64_t{block_of<G>(units[r], lane).scale} << 16 * r; });
                return AsF16::widen(as<Halves>(four - Quads{}));
            };
            return {by_block(scales_of), F32{}};
        }
    };
};

struct UnpackTq2_0 : TernaryBlocks<BlockTq2_0> {
    using TernaryBlocks::TernaryBlocks;

    template <int G>
    WeightGroup group() const {
        return with_scale<G>(codes<G, 0, 32, 0, 2>(unit->codes), codes<G, 1, 32, 0, 2>(unit->codes));
    }
};

/// Byte i is the first base-3 digit of the fraction `bytes[i] / 256`, after that is multiplied by `power(i)`.
template <class Power>
inline U8 leading_trits(U8 bytes, Power power) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto digits = [&](int half, __m256i fractions) {
        const auto powers = generate<U16>([&](int i) { return power(i / 8 * 16 + half * 8 + i % 8); });
        return _mm256_mulhi_epu16(as<__m256i>(as<U16>(fractions) * powers), _mm256_set1_epi16(3));
    };
    return as<U8>(_mm256_packus_epi16(digits(0, _mm256_unpacklo_epi8(__m256i{}, as<__m256i>(bytes))),
                                      digits(1, _mm256_unpackhi_epi8(__m256i{}, as<__m256i>(bytes)))));
#else
    // Bytes are multiplied in pairs, which x86 can do, and the high one is masked first so that none carries.
    const auto powers = [&](int odd) { return generate<U16>([&](int i) { return power(2 * i + odd); }); };
    const auto words = as<U16>(bytes);
    const auto fraction = as<U8>((words * powers(0) & 0xff) | (words & 0xff00) * powers(1));
    return U8{} - as<U8>(fraction > 85) - as<U8>(fraction > 170);
#endif
}

struct UnpackTq1_0 : TernaryBlocks<BlockTq1_0> {
    using TernaryBlocks::TernaryBlocks;

    /// Where the load for the `run`-th 16 elements starts. The last is moved back to end with the block.
    static constexpr int start_of(int run) { return run < 10 ? run % 2 * 16 : run < 15 ? 32 : sizeof(Block) - 16; }

    static constexpr int power_of(int run, int element) {
        int power = 1;
        for (int digit = run < 10 ? run / 2 : run < 15 ? run - 10 : element / 4; digit > 0; --digit) power *= 3;
        return power;
    }

    template <int G, int Half>
    U8 digits() const {
        const U8 loaded = gather_lanes(unit, [](int lane) { return start_of(2 * (G * lanes + lane) + Half); });
        const U8 bytes = shuffle(loaded, [](int i) {
            constexpr int third = offsetof(Block, third) - start_of(15);
            return 2 * (G * lanes + i / 16) + Half < 15 ? i : i / 16 * 16 + third + i % 4;
        });
        return leading_trits(bytes, [](int i) { return power_of(2 * (G * lanes + i / 16) + Half, i % 16); });
    }

    template <int G>
    WeightGroup group() const {
        return with_scale<G>(digits<G, 0>(), digits<G, 1>());
    }
};

/// It also has the code 3, for a weight of 2.
struct UnpackQ2_0 : TernaryBlocks<BlockQ2_0> {
    using TernaryBlocks::TernaryBlocks;

    template <int G>
    WeightGroup group() const {
        const U8 blocks_codes = gather_lanes(
            unit, [](int lane) { return (G * lanes + lane) / 2 * int{sizeof(Block)} + int{offsetof(Block, codes)}; });
        // Each of a lane's eight bytes gets a word, and then each of its nibbles a byte.
        const U8 doubled =
            shuffle(blocks_codes, [](int i) { return i / 16 * 16 + (G * lanes + i / 16) % 2 * 8 + i % 16 / 2; });
        const U16 words = as<U16>(doubled) >> 8;
        const U16 nibbles = words | words << 4;
        const auto even = as<U8>(nibbles & 0x0303);
        const auto odd = as<U8>(nibbles >> 2 & 0x0303);
        const auto half = [&](auto which) {
            return shuffle(even, odd, [](int i) {
                return i % 2 * vector_bytes + i / 16 * 16 + 8 * decltype(which)::value + i % 16 / 2;
            });
        };
        return with_scale<G>(half(Index<0>{}), half(Index<1>{}));
    }
};

struct UnpackQ1_0 : TernaryBlocks<BlockQ1_0> {
    using TernaryBlocks::TernaryBlocks;

    template <int G>
    WeightGroup group() const {
        const auto half = [&](auto which) {
            return choose_by_bits(spread_bits<G * lanes % 4, which>(block_of<G>(unit).positive), 2 - U8{}, U8{});
        };
        return with_scale<G>(half(Index<0>{}), half(Index<1>{}));
    }
};

}  // namespace tenon::cpu::TENON_ISA
