#pragma once

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/units.h"

// A quicker way into a panel for the commonest types. The bytes of a vector's worth of rows are transposed while they
// are still packed, and each element then decodes its own row as scalar code would.
//
// Transposed<Unpack> has
//   blocks                       how many blocks of 32 it takes at once
//   Words                        the RowWords of those
//   codes<Block, Step>(words)    four codes of each row, in Unpack's coding
//   factors<Block, Part>(words)  the same bits as Unpack's scales and offsets
namespace tenon::cpu::TENON_ISA {

/// `Bytes` bytes of `width` rows. Each element of a word is from its own row.
template <int Bytes>
class RowWords {
public:
    RowWords(const std::byte* const* rows, int64_t at) {
        unroll<Bytes / 32>([&](auto i) { read_eight(rows, at + 32 * i, words_ + 8 * i); });
        if constexpr (Bytes % 32 > 16) read_four(rows, at + Bytes / 32 * 32, words_ + Bytes / 32 * 8);
        if constexpr (Bytes % 16 > 0 || Bytes % 32 == 16) read_four(rows, at + Bytes - 16, last_);
    }

    /// The `Size` bytes at an even offset, in the low bits.
    template <int Offset, int Size = 4>
    U32 at() const {
        constexpr bool is_last = Offset + Size > in_order_;
        constexpr int byte = is_last ? Offset - (Bytes - 16) : Offset;
        const U32* const word = (is_last ? last_ : words_) + byte / 4;
        if constexpr (byte % 4 == 0) return word[0];
        if constexpr (byte % 4 + Size <= 4) return word[0] >> 16;
        return word[0] >> 16 | word[1] << 16;
    }

    template <int Offset>
    F32 f16() const {
        return AsF16::widen(__builtin_convertvector(at<Offset, 2>(), Halves));
    }

    /// The codes of `Count` bits of four elements from `Element` on, moved up to bit `To`. The field at `Offset` has
    /// planes of `Plane` bytes.
    template <int Offset, int Plane, int Count, int Element, int To = 0>
    U32 bits() const {
        constexpr int per_byte = 8 / Count;
        const U32 word = at<Offset + Element / (Plane * per_byte) * Plane + Element % Plane>();
        return as<U32>(move_bits<To, Count>(as<U8>(word), [](int) { return Element / Plane % per_byte * Count; }));
    }

private:
    static constexpr int in_order_ = Bytes % 32 > 16 ? Bytes / 16 * 16 : Bytes / 32 * 32;

    static void read_four(const std::byte* const* rows, int64_t at, U32* words) {
        unroll<4>([&](auto r) { words[r] = as<U32>(lane_of_each(rows + r, 4, at)); });
        transpose_within_lanes(words);
    }

    static void read_eight(const std::byte* const* rows, int64_t at, U32* words) {
        if constexpr (lanes < 4) {
            unroll<2>([&](auto half) { read_four(rows, at + 16 * half, words + 4 * half); });
        } else {
            // Wider loads save a shuffle in five.
            unroll<4>([&](auto r) {
                const auto two_rows = [&](int i) { return as<U64>(join_halves(rows[i] + at, rows[i + 4] + at)); };
                const U64 first = two_rows(r);
                const U64 second = two_rows(r + 8);
                words[r] = as<U32>(shuffle(first, second, [](int i) { return i / 2 * 4 + i % 2; }));
                words[4 + r] = as<U32>(shuffle(first, second, [](int i) { return i / 2 * 4 + 2 + i % 2; }));
            });
            unroll<2>([&](auto half) { transpose_within_lanes(words + 4 * half); });
        }
    }

    U32 words_[in_order_ / 4];
    /// The last 16 bytes, since a read past them could leave the tensor.
    U32 last_[4];
};

template <class Unpack>
struct Transposed;

template <class Unpack>
inline constexpr bool has_transposed = requires {
    Transposed<Unpack>::blocks;
};

template <class B, bool HasOffset>
struct Transposed<UnpackFourBits<B, HasOffset>> {
    static constexpr int blocks = 4;
    using Words = RowWords<blocks * sizeof(B)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        return words.template bits<Block * sizeof(B) + offsetof(B, codes), 16, 4, 4 * Step>();
    }

    template <int Block, int>
    static CrossFactors factors(const Words& words) {
        return {words.template f16<Block * sizeof(B)>(),
                HasOffset ? words.template f16<Block * sizeof(B) + 2>() : F32{}};
    }
};

template <>
struct Transposed<UnpackQ8_0> {
    static constexpr int blocks = 4;
    using Words = RowWords<blocks * sizeof(BlockQ8_0)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        return as<U32>(from_signed(as<U8>(words.at<Block * sizeof(BlockQ8_0) + 2 + 4 * Step>())));
    }

    template <int Block, int>
    static CrossFactors factors(const Words& words) {
        return {words.f16<Block * sizeof(BlockQ8_0)>(), F32{}};
    }
};

template <class B, int Bits>
struct Transposed<UnpackWithMins<B, Bits>> {
    static constexpr int blocks = 8;
    using Words = RowWords<sizeof(B)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        constexpr int element = Block * block_elements + 4 * Step;
        const U32 low = words.template bits<sizeof(B) - 128, 32, 4, element>();
        if constexpr (Bits == 5) return low | words.template bits<offsetof(B, high), 32, 1, element, 4>();
        return low;
    }

    template <int Block, int>
    static CrossFactors factors(const Words& words) {
        const auto six_bits = [&](U32 first_four, int nibble) {
            const U32 last_four = (words.template at<12>() >> nibble & 0x0f0f0f0f) | (first_four >> 2 & 0x30303030);
            return to_float(as<I32>((Block < 4 ? first_four : last_four) >> Block % 4 * 8 & 63));
        };
        return {six_bits(words.template at<4>(), 0) * words.template f16<0>(),
                six_bits(words.template at<8>(), 4) * -words.template f16<2>()};
    }
};

template <>
struct Transposed<UnpackQ6K> {
    static constexpr int blocks = 8;
    using Words = RowWords<sizeof(BlockQ6K)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        constexpr int element = Block * block_elements + 4 * Step;
        return words.bits<offsetof(BlockQ6K, low), 64, 4, element>() |
               words.bits<offsetof(BlockQ6K, high), 32, 2, element, 4>();
    }

    template <int Block, int Part>
    static CrossFactors factors(const Words& words) {
        const U32 both = words.at<offsetof(BlockQ6K, groups) + 2 * Block, 2>();
        return {to_float(as<I32>(both << (24 - 8 * Part)) >> 24) * words.f16<offsetof(BlockQ6K, scale)>(), F32{}};
    }
};

template <>
struct Transposed<UnpackQ3K> {
    static constexpr int blocks = 8;
    using Words = RowWords<sizeof(BlockQ3K)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        constexpr int element = Block * block_elements + 4 * Step;
        return words.bits<offsetof(BlockQ3K, low), 32, 2, element>() |
               words.bits<offsetof(BlockQ3K, high), 32, 1, element, 2>();
    }

    template <int Block, int Part>
    static CrossFactors factors(const Words& words) {
        constexpr int half = 2 * Block + Part;
        const U32 four = words.bits<offsetof(BlockQ3K, groups_low), 8, 4, half / 4 * 4>() |
                         words.bits<offsetof(BlockQ3K, groups_high), 4, 2, half / 4 * 4, 4>();
        return {to_float(as<I32>(four >> half % 4 * 8 & 63) - 32) * words.f16<offsetof(BlockQ3K, scale)>(), F32{}};
    }
};

template <>
struct Transposed<UnpackIq4Xs> {
    static constexpr int blocks = 8;
    using Words = RowWords<sizeof(BlockIq4Xs)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        const U32 indices = words.bits<offsetof(BlockIq4Xs, codes), 16, 4, Block * block_elements + 4 * Step>();
        return as<U32>(look_up(from_signed(gather_lanes(iq4_levels, [](int) { return 0; })), as<U8>(indices)));
    }

    template <int Block, int>
    static CrossFactors factors(const Words& words) {
        const U32 code = (words.at<4>() >> 4 * Block & 15) | (words.at<0>() >> (2 * Block + 12) & 48);
        return {to_float(as<I32>(code) - 32) * words.f16<0>(), F32{}};
    }
};

template <class B, bool HasOffset>
struct Transposed<UnpackNibbles<B, 5, HasOffset>> {
    static constexpr int blocks = 4;
    using Words = RowWords<blocks * sizeof(B)>;

    template <int Block, int Step>
    static U32 codes(const Words& words) {
        const U8 low = as<U8>(words.template bits<Block * sizeof(B) + offsetof(B, low), 16, 4, 4 * Step>());
        const U8 high = as<U8>(words.template at<Block * sizeof(B) + offsetof(B, high)>());
        const U8 own_bits = generate<U8>([](int i) { return 1 << (Step % 2 * 4 + i % 4); });
        const U8 spread = shuffle(high, [](int i) { return i / 4 * 4 + Step / 2; });
        return as<U32>((spread & own_bits) != 0 ? low + 16 : low);
    }

    template <int Block, int>
    static CrossFactors factors(const Words& words) {
        return {words.template f16<Block * sizeof(B)>(),
                HasOffset ? words.template f16<Block * sizeof(B) + 2>() : F32{}};
    }
};

}  // namespace tenon::cpu::TENON_ISA
