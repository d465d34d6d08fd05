#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the types whose weights are -1, 0 or 1. They are coded as 0, 1 and 2.
namespace tenon::cpu::TENON_ISA {

template <class B>
struct TernaryBlocks : LargeBlocks<B> {
    static constexpr Coding coding{2, 1, false, false};

    TernaryBlocks(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks<B>(bytes) {}

    /// The block that group `G` lies in.
    template <int G>
    static const B& block_of(const void* unit) {
        return static_cast<const B*>(unit)[G * lanes * block_elements / B::elements];
    }

    template <int G>
    WeightGroup with_scale(U8 first, U8 second) const {
        return {{first, second}, {splat_f16(block_of<G>(this->unit).scale)}, {}};
    }

    struct Crosswise {
        const std::byte* const* units;

        explicit Crosswise(const std::byte* const* rows) : units(rows) {}

        template <int G>
        CrossFactors factors() const {
            using Quads = uint64_t __attribute__((vector_size(sizeof(Halves))));
            uint64_t four = 0;
            unroll<4>([&](auto r) { four |= uint64_t{block_of<G>(units[r]).scale} << 16 * r; });
            return {AsF16::widen(as<Halves>(four - Quads{})), F32{}};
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
        // Bytes are multiplied in pairs, which x86 can do, and the high one is masked first so that none carries.
        const auto powers = [](int odd) {
            return generate<U16>([=](int i) { return power_of(2 * (G * lanes + i / 8) + Half, i % 8 * 2 + odd); });
        };
        // The powers are odd, so flipping the top bit beforehand flips it in the product, for a signed comparison.
        using I8 = int8_t __attribute__((vector_size(vector_bytes)));
        const auto words = as<U16>(bytes ^ 128);
        const auto fraction = as<I8>((words * powers(0) & 0xff) | (words & 0xff00) * powers(1));
        return 1 + as<U8>(fraction < 86 - 128) - as<U8>(fraction > 170 - 128);
    }

    template <int G>
    WeightGroup group() const {
        return with_scale<G>(digits<G, 0>(), digits<G, 1>());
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
