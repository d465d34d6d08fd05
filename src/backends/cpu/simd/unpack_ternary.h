#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the types whose weights are -1, 0 or 1. They are coded as 3, 4 and 5, since `zero` must be a
// multiple of 4.
namespace tenon::cpu::TENON_ISA {

struct UnpackTq2_0 : LargeBlocks<BlockTq2_0> {
    static constexpr Coding coding{3, 4, false, false};

    UnpackTq2_0(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {}

    template <int G>
    WeightGroup group() const {
        return {{codes<G, 0, 32, 0, 2>(unit->codes) + 3, codes<G, 1, 32, 0, 2>(unit->codes) + 3},
                {splat_f16(unit->scale)},
                {}};
    }
};

struct UnpackTq1_0 : LargeBlocks<BlockTq1_0> {
    static constexpr Coding coding = UnpackTq2_0::coding;

    UnpackTq1_0(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {}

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
        // Bytes are multiplied in pairs, which x86 can do, and the high one is masked first so that none carries.
        const auto powers = [](int odd) {
            return generate<U16>([=](int i) { return power_of(2 * (G * lanes + i / 8) + Half, i % 8 * 2 + odd); });
        };
        const auto words = as<U16>(bytes);
        const auto fraction = as<U8>((words * powers(0) & 0xff) | (words & 0xff00) * powers(1));
        return 3 - as<U8>(fraction > 85) - as<U8>(fraction > 170);
    }

    template <int G>
    WeightGroup group() const {
        return {{digits<G, 0>(), digits<G, 1>()}, {splat_f16(unit->scale)}, {}};
    }
};

struct UnpackQ1_0 : LargeBlocks<BlockQ1_0> {
    static constexpr Coding coding = UnpackTq2_0::coding;

    UnpackQ1_0(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {}

    template <int G>
    WeightGroup group() const {
        const Block& block = unit[G * lanes / 4];
        WeightGroup group{{}, {splat_f16(block.scale)}, {}};
        unroll<2>([&](auto half) {
            group.halves[half] = choose_by_bits(spread_bits<G * lanes % 4, half>(block.positive), 5 - U8{}, 3 - U8{});
        });
        return group;
    }
};

}  // namespace tenon::cpu::TENON_ISA
