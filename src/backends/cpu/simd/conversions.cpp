// Rows of other types as floats, and back.

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/rounding.h"
#include "types/blocks.h"

namespace tenon::cpu::TENON_ISA {
namespace {

template <class Format>
[[gnu::flatten]] void widen_floats(const void* source, float* values, int64_t count) {
    for_parts(count, [&](auto part) { part.store(values, part.template load<Format>(source)); });
}

template <class Format>
[[gnu::flatten]] void narrow_floats(const float* values, void* destination, int64_t count) {
    for_parts(count, [&](auto part) { part.template store<Format>(destination, part.load(values)); });
}

// The rest are the types of a quantised KV cache, which attention widens again for every token.

void widen_q8_0(const void* source, float* values, int64_t count) {
    for (const auto* block = static_cast<const BlockQ8_0*>(source); count > 0; count -= 32, ++block, values += 32) {
        const F32 scale = splat_f16(block->scale);
        for (int i = 0; i < 32; i += width) store(values + i, to_float(sign_extend(block->codes + i)) * scale);
    }
}

/// For blocks that end with 16 bytes of nibbles.
template <class Block>
[[gnu::flatten]] void widen_nibbles(const void* source, float* values, int64_t count) {
    constexpr bool has_offset = requires(Block block) {
        block.offset;
    };
    constexpr bool has_fifth_bits = requires(Block block) {
        block.high;
    };
    for (const auto* block = static_cast<const Block*>(source); count > 0; count -= 32, ++block, values += 32) {
        const F32 scale = splat_f16(block->scale);
        unroll<32 / width>([&](auto v) {
            constexpr int first = v * width;
            I32 codes =
                sign_extend(reinterpret_cast<const std::byte*>(block + 1) - 16 + first % 16) >> first / 16 * 4 & 15;
            if constexpr (has_fifth_bits) {
                const auto own_bits = generate<I32>([](int i) { return 1U << (first + i); });
                codes = (load<int32_t>(block->high) & own_bits) != 0 ? codes + 16 : codes;
            }
            if constexpr (std::is_same_v<Block, BlockIq4Nl>) {
                const U8 table = gather_lanes(iq4_levels, [](int) { return 0; });
                codes = as<I32>(look_up(table, as<U8>(codes << 24))) >> 24;
            } else if constexpr (!has_offset) {
                codes -= has_fifth_bits ? 16 : 8;
            }
            F32 result = to_float(codes) * scale;
            if constexpr (has_offset) result += splat_f16(block->offset);
            store(values + first, result);
        });
    }
}

/// The bytes of the type's codec, for finite values.
[[gnu::flatten]] void narrow_q8_0(const float* values, void* destination, int64_t count) {
    auto* block = static_cast<BlockQ8_0*>(destination);
    for (int64_t first = 0; first < count; first += group_elements, block += lanes) {
        const int64_t blocks = smaller(lanes, (count - first) / block_elements);
        float padded[group_elements];
        const float* x = values + first;
        if (blocks < lanes) {
            for (int i = 0; i < group_elements; i += width) store(padded + i, i < count - first ? load(x + i) : F32{});
            x = padded;
        }
        const F32 scales = min(splat(f16_max), largest_magnitudes(x) / 127);
        const F32 factors = scales >= 0x1p-126F ? 1 / scales : F32{};
        U8 halves[2];
        round_halves(x, factors, halves, [](F32 scaled) {
            const F32 bounded = min(max(scaled, splat(-127.0F)), splat(127.0F));
            return __builtin_convertvector(bounded + with_sign_of(bounded, splat(below_a_half)), I32);
        });
        const Halves stored = AsF16::narrow(scales);
        unroll<lanes>([&](auto lane) {
            if (lane >= blocks) return;
            block[lane].scale = stored[4 * lane];
            unroll<2>([&](auto half) { store(block[lane].codes + 16 * half, lane_of<lane>(as<U32>(halves[half]))); });
        });
    }
}

}  // namespace

Widen widen(Type type) {
    switch (type) {
        case Type::f32: return widen_floats<AsF32>;
        case Type::f16: return widen_floats<AsF16>;
        case Type::bf16: return widen_floats<AsBf16>;
        case Type::f8_e4m3: return widen_floats<AsF8>;
        case Type::q8_0: return widen_q8_0;
        case Type::q4_0: return widen_nibbles<BlockQ4_0>;
        case Type::q4_1: return widen_nibbles<BlockQ4_1>;
        case Type::q5_0: return widen_nibbles<BlockQ5_0>;
        case Type::q5_1: return widen_nibbles<BlockQ5_1>;
        case Type::iq4_nl: return widen_nibbles<BlockIq4Nl>;
        default: return nullptr;
    }
}

Narrow narrow(Type type) {
    switch (type) {
        case Type::f32: return narrow_floats<AsF32>;
        case Type::f16: return narrow_floats<AsF16>;
        case Type::bf16: return narrow_floats<AsBf16>;
        case Type::q8_0: return narrow_q8_0;
        default: return nullptr;
    }
}

}  // namespace tenon::cpu::TENON_ISA
