#pragma once

#include "backends/cpu/simd/codebook_digits.h"
#include "backends/cpu/simd/unpack.h"
#include "types/codebooks.h"

// The unpack steps of IQ1, IQ2 and IQ3. An "octet" is 8 weights, counted through the block.
namespace tenon::cpu::TENON_ISA {

/// A word for each block of 32.
using BlockWords = uint32_t __attribute__((vector_size(32)));

/// No weight's magnitude reaches 2^(Bits - 1).
template <class B, int Bits, bool ByHalves>
struct CodebookBlocks : LargeBlocks<B> {
    static constexpr uint8_t zero = 1 << (Bits - 1);
    static constexpr Coding coding{Bits, zero, ByHalves, false};
    static constexpr bool is_bulky = !has_byte_permutations;

    using LargeBlocks<B>::LargeBlocks;

    /// Sets the factors to scale * (2 * code + 1), from the codes of the halves of each block.
    template <class Code>
    void set_factors(F32 scale, Code codes_of) {
        unroll<Factors::count>([&](auto v) {
            const auto halves = generate<U32>([&](int i) { return Factors::half_at(v, i); });
            this->factors.vectors[v] = to_float(as<I32>(2 * codes_of(halves) + 1)) * scale;
        });
    }

    /// For codes in the top four bits of a word for each block.
    void set_factors(F32 scale, const BlockWords& words) {
        unroll<Factors::count>([&](auto v) {
            const U32 codes = [&]<int... I>(std::integer_sequence<int, I...>)->U32 {
                return __builtin_shufflevector(words, words, (Factors::half_at(decltype(v)::value, I) / 2)...);
            }
            (std::make_integer_sequence<int, width>{}) >> 28;
            this->factors.vectors[v] = to_float(as<I32>(2 * codes + 1)) * scale;
        });
    }

    /// The entries of group `G`, where `entry(i)` points to the block's i-th, which has `sizeof(Entry)` weights.
    template <int G, class Entry, class Find>
    WeightGroup look_up_entries(Find entry) const {
        constexpr int in_half = 16 / sizeof(Entry);
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = gather_entries<Entry>(
                [&](int i) { return entry((2 * (G * lanes + i / in_half) + half) * in_half + i % in_half); });
        });
        return group;
    }

    /// The same for entries that are magnitudes, with a sign bit for each weight. `entries.number(i)` is that of the
    /// block's i-th; with AVX-512, `entries.numbers(n)` has those of its n-th 32. With VBMI, entries of four weights
    /// give all 64 as `low_numbers()` and `ninth_bits()`.
    template <int G, int Size, int Width, class Entries>
    WeightGroup with_signs(const Codebook<Size, Width>& book, const Entries& entries, const void* signs) const {
#if defined(__AVX512VBMI__)
        const U8 digits = spread_digits<G>(book, entries);
        const U8 all_signs = gather_lanes(static_cast<const std::byte*>(signs) + 16 * G, [](int) { return 0; });
        const auto own_signs = as<U8>(shuffle(as<U32>(all_signs), [](int i) { return i / 4 * 5; }));
        return {
            {signed_levels<0>(book, digits, own_signs, zero), signed_levels<1>(book, digits, own_signs, zero)}, {}, {}};
#else
#if defined(__AVX512F__)
        const U16 digits = look_up_words<Size>(book.digits, entries.numbers(Width == 4 ? G : 0));
        WeightGroup group{{magnitudes_of<G, 0>(book, digits), magnitudes_of<G, 1>(book, digits)}, {}, {}};
#else
        WeightGroup group = look_up_entries<G, std::conditional_t<Width == 4, uint32_t, uint64_t> >(
            [&](int i) { return book.entries[entries.number(i)]; });
#endif
        unroll<2>([&](auto half) {
            const U8 bits = spread_bits<G * lanes % 4, half>(static_cast<const std::byte*>(signs) + G * lanes / 4 * 16);
            group.halves[half] = negate_by_bits(bits, group.halves[half]) + zero;
        });
        return group;
#endif
    }
};

/// For the types whose scales are `scale / Divisor * (2 * code + 1)`, with 4-bit codes in order: one for each half, or
/// one for each block.
template <class Block, int Divisor>
struct NibbleScales {
    static constexpr int words = sizeof(Block::groups) / 4;

    U32 codes[words];
    F32 scale;

    explicit NibbleScales(const std::byte* const* rows)
        : scale(widen_repeated_f16<0>(word_of_each(rows, 0)) * (1.0F / Divisor)) {
        unroll<words>([&](auto i) { codes[i] = word_of_each(rows, offsetof(Block, groups) + 4 * i); });
    }

    template <int G, int Half>
    CrossFactors factors() const {
        const U32 code = codes[G * lanes * words / 8] >> (block_numbers<G>() * words + Half) % 8 * 4 & 15;
        return {to_float(as<I32>(2 * code + 1)) * scale, F32{}};
    }
};

#if defined(__AVX512VBMI__)
/// Sets the top bit of each byte so that the byte has an even number of bits set.
inline void complete_signs(BlockWords& signs) {
    const auto completed = [](int first) {
        return as<__m512i>(generate<U8>([&](int i) { return first + i + 128 * __builtin_parity(first + i); }));
    };
    const __m512i bytes = _mm512_castsi256_si512(as<__m256i>(signs));
    signs = as<BlockWords>(_mm512_castsi512_si256(_mm512_permutex2var_epi8(completed(0), bytes, completed(64))));
}

/// From words that start with four runs of seven sign bits.
inline void expand_signs(const BlockWords& words, BlockWords& signs) {
    const U8 runs = bit_fields(as<U8>(_mm512_castsi256_si512(as<__m256i>(words))),
                               [](int i) { return i % 8 / 4 * 32 + i % 4 * 7; });
    signs = load<BlockWords>(&runs);
    complete_signs(signs);
}
#else
inline void complete_signs(BlockWords& signs) {
    BlockWords parity = signs ^ signs >> 4;
    parity ^= parity >> 2;
    parity ^= parity >> 1;
    signs |= (parity & 0x01010101) << 7;
}

inline void expand_signs(const BlockWords& words, BlockWords& signs) {
    signs = (words & 0x7f) | (words << 1 & 0x7f00) | (words << 2 & 0x7f0000) | (words << 3 & 0x7f000000);
    complete_signs(signs);
}
#endif

/// `fields[i]`, from a load of eight bytes that serves its neighbours too. Looking up entries is limited by loads.
template <class Field>
inline uint32_t field_at(const Field* fields, int i) {
    constexpr int count = 8 / sizeof(Field);
    auto word = load<uint64_t>(fields + i / count * count);
    __asm__("" : "+r"(word));
    return static_cast<Field>(word >> i % count * (64 / count));
}

/// The numbers of `Count` entries, from their low bytes and the `Bits` bits above those, which are packed in order.
template <int Count, int Bits>
struct EntryNumbers {
    uint32_t numbers[Count];

    template <class High>
    void join(const uint8_t* low, High high_bits) {
        unroll<Count / width>([&](auto v) {
            const auto place = generate<U32>([&](int i) { return v * width + i; });
            store(numbers + v * width,
                  (as<U32>(sign_extend(low + v * width)) & 255) | (high_bits(v, place) & ((1 << Bits) - 1)) << 8);
        });
        keep_in_memory(numbers);
    }

    /// `Spacing` bits apart.
    template <int Spacing = Bits>
    void read(const uint8_t* low, const uint8_t* high) {
        join(low, [&](auto v, U32 place) {
            constexpr int word = v * width * Spacing / 32;
            U32 bits = load<uint32_t>(high + 4 * word) - U32{};
            if constexpr (width * Spacing > 32)
                bits = place * Spacing / 32 == word ? bits : load<uint32_t>(high + 4 * word + 4) - U32{};
            return bits >> place * Spacing % 32;
        });
    }
};

struct UnpackIq2Xxs : CodebookBlocks<BlockIq2Xxs, 7, false> {
    BlockWords signs;

    UnpackIq2Xxs(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
        BlockWords pairs[2];
        unroll<2>([&](auto i) { std::memcpy(&pairs[i], unit->groups + 4 * i, sizeof pairs[i]); });
        const BlockWords words = __builtin_shufflevector(pairs[0], pairs[1], 1, 3, 5, 7, 9, 11, 13, 15);
        expand_signs(words, signs);
        set_factors(splat_f16(unit->scale) / 8, words);
    }

    template <int G>
    WeightGroup group() const {
        return with_signs<G>(iq2_xxs_codebook, *this, &signs);
    }

#if defined(__AVX512F__)
    U16 numbers(int /*n*/) const {
        const U32 bytes = shuffle(load<U32>(unit->groups), [](int i) { return 2 * i % width; });
        return words_of_bytes(&bytes);
    }
#else
    uint32_t number(int i) const {
        return unit->groups[i / 4].entries[i % 4];
    }
#endif
};

struct UnpackIq2Xs : CodebookBlocks<BlockIq2Xs, 7, true> {
    using Crosswise = NibbleScales<Block, 8>;

    BlockWords signs;

    UnpackIq2Xs(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
        using Bytes = uint8_t __attribute__((vector_size(32)));
        using Codes = uint16_t __attribute__((vector_size(64)));
        Codes codes;
        std::memcpy(&codes, unit->codes, sizeof codes);
        signs = reinterpret_cast<BlockWords>(__builtin_convertvector(codes >> 9, Bytes));
        complete_signs(signs);
    }

    template <int G>
    WeightGroup group() const {
        return with_signs<G>(iq2_xs_codebook, *this, &signs);
    }

#if defined(__AVX512F__)
    U16 numbers(int /*n*/) const {
        return load<U16>(unit->codes);
    }
#else
    uint32_t number(int i) const {
        return field_at(unit->codes, i) % 512U;
    }
#endif
};

struct UnpackIq2S : CodebookBlocks<BlockIq2S, 7, true> {
    using Crosswise = NibbleScales<Block, 8>;

#if !defined(__AVX512F__)
    EntryNumbers<32, 2> entries;
#endif

    UnpackIq2S(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
#if !defined(__AVX512F__)
        entries.read(unit->entries_low, unit->entries_high);
#endif
    }

    template <int G>
    WeightGroup group() const {
        return with_signs<G>(iq2_s_codebook, *this, unit->signs);
    }

#if defined(__AVX512F__)
    U16 numbers(int /*n*/) const {
        const U16 high = shuffle(as<U16>(load<uint64_t>(unit->entries_high) - U64{}), [](int i) { return i / 8 * 9; });
        return words_of_bytes(unit->entries_low) | high >> generate<U16>([](int i) { return i % 8 * 2; }) << 8;
    }
#else
    uint32_t number(int i) const {
        return entries.numbers[i];
    }
#endif
};

struct UnpackIq3Xxs : CodebookBlocks<BlockIq3Xxs, 7, false> {
    BlockWords signs;

    UnpackIq3Xxs(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
        BlockWords words;
        std::memcpy(&words, unit->signs_and_scales, sizeof words);
        expand_signs(words, signs);
        set_factors(splat_f16(unit->scale) / 4, words);
    }

    template <int G>
    WeightGroup group() const {
        return with_signs<G>(iq3_xxs_codebook, *this, &signs);
    }

#if defined(__AVX512VBMI__)
    U8 low_numbers() const {
        return load<U8>(unit->entries);
    }
    static uint64_t ninth_bits() {
        return 0;
    }
#elif defined(__AVX512F__)
    U16 numbers(int n) const {
        return words_of_bytes(unit->entries + 32 * n);
    }
#else
    uint32_t number(int i) const {
        return field_at(unit->entries, i);
    }
#endif
};

struct UnpackIq3S : CodebookBlocks<BlockIq3S, 5, false> {
    using Crosswise = NibbleScales<Block, 1>;

#if !defined(__AVX512F__)
    uint16_t entries[64];
#endif

    UnpackIq3S(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
#if !defined(__AVX512F__)
        constexpr int count = vector_bytes / 2;
        unroll<64 / count>([&](auto v) {
            const U8 low = shuffle(gather_lanes(unit->entries_low + v * count, [](int) { return 0; }), U8{},
                                   [](int i) { return i % 2 == 1 ? vector_bytes : i / 16 * 16 + i / 2; });
            const U16 bit = generate<U16>([](int i) { return 1 << i; });
            const U16 high = (load<uint16_t>(unit->entries_high + v * count / 8) - U16{}) & bit;
            store(entries + v * count, as<U16>(low) | (as<U16>(high == bit) & 256));
        });
        keep_in_memory(entries);
#endif
    }

    template <int G>
    WeightGroup group() const {
        return with_signs<G>(iq3_s_codebook, *this, unit->signs);
    }

#if defined(__AVX512VBMI__)
    U8 low_numbers() const {
        return load<U8>(unit->entries_low);
    }
    uint64_t ninth_bits() const {
        return load<uint64_t>(unit->entries_high);
    }
#elif defined(__AVX512F__)
    U16 numbers(int n) const {
        const U16 low = words_of_bytes(unit->entries_low + 32 * n);
        return as<U16>(_mm512_mask_mov_epi16(as<__m512i>(low), load<uint32_t>(unit->entries_high + 4 * n),
                                             as<__m512i>(low | 256)));
    }
#else
    uint32_t number(int i) const {
        return field_at(entries, i);
    }
#endif
};

struct UnpackIq1S : CodebookBlocks<BlockIq1S, 5, false> {
    EntryNumbers<32, 3> entries;

    /// Element i is the word of block `block(i)`.
    template <class Which>
    U32 block_words(Which /*block*/) const {
        const U8 all = gather_lanes(unit->groups, [](int) { return 0; });
        return as<U32>(shuffle(all, [](int i) { return i / 16 * 16 + 2 * Which{}(i / 4) + i % 2; }));
    }

    UnpackIq1S(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
        entries.join(unit->entries_low, [&](auto v, U32 place) {
            return block_words([](int i) { return (decltype(v)::value * width + i) / 4; }) >> place % 4 * 3;
        });
        unroll<Factors::count>([&](auto v) {
            const U32 codes = block_words([](int i) { return Factors::half_at(decltype(v)::value, i) / 2; }) >> 12 & 7;
            factors.vectors[v] = to_float(as<I32>(2 * codes + 1)) * (splat_f16(unit->scale) / 8);
        });
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group =
            look_up_entries<G, uint64_t>([&](int i) { return iq1_codebook.entries[entries.numbers[i]]; });
        const I32 lowered = as<I32>(block_words([](int i) { return G * lanes + i / 4; })) >> 31;
        for (U8& half : group.halves) half += uint8_t{zero + 1} - (as<U8>(lowered) & 2);
        return group;
    }
};

struct UnpackIq1M : CodebookBlocks<BlockIq1M, 5, true> {
    EntryNumbers<32, 3> entries;

    UnpackIq1M(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : CodebookBlocks(bytes) {
        entries.read<4>(unit->entries_low, unit->entries_high);
        const auto words = load<uint64_t>(unit->groups);
        const auto scale = static_cast<uint16_t>((words >> 12 & 0xf) | (words >> 24 & 0xf0) | (words >> 36 & 0xf00) |
                                                 (words >> 48 & 0xf000));
        set_factors(splat_f16(scale) / 8, [&](U32 halves) {
            const U32 pair =
                halves < 8 ? static_cast<uint32_t>(words) - U32{} : static_cast<uint32_t>(words >> 32) - U32{};
            return pair >> (halves % 8 / 4 * 16 + halves % 4 * 3) & 7;
        });
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group =
            look_up_entries<G, uint64_t>([&](int i) { return iq1_codebook.entries[entries.numbers[i]]; });
        const U8 all = gather_lanes(unit->entries_high, [](int) { return 0; });
        const auto shift_bits = generate<U8>([](int i) { return i % 16 < 8 ? 0x08 : 0x80; });
        unroll<2>([&](auto half) {
            const U8 own =
                shuffle(all, [](int i) { return i / 16 * 16 + 2 * (G * lanes + i / 16) + decltype(half)::value; });
            group.halves[half] += uint8_t{zero - 1} + (as<U8>((own & shift_bits) == 0) & 2);
        });
        return group;
    }
};

}  // namespace tenon::cpu::TENON_ISA
