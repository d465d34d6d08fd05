// Products of weights of four or five bits with many columns, by Winograd's inner product:
//
//   x1 w1 + x2 w2 = (x1 + w2) (x2 + w1) - x1 x2 - w1 w2
//
// The last two terms belong to a column alone and to a row alone, and are worked out once. So two additions take the
// place of a multiplication, and a Zen core has two adders that would otherwise idle beside its two multipliers.
// Intel's cores have none to spare. Sums of integers are exact, so the result is that of the kernel for few columns.
//
// The rest of the table is that of TENON_BASE_ISA.

#include "backends/cpu/simd/quantized_panels.h"

namespace tenon::cpu::TENON_BASE_ISA {
Kernels kernels();
}

namespace tenon::cpu::TENON_ISA {
namespace {

/// Of a block's eight steps, the first so many of each half are paired. Pairing all four would make the adders the
/// bottleneck.
constexpr int pairs = 3;

/// Codes are centred on this, and activations leave room for them within a byte.
template <int Bits>
constexpr int middle = 1 << (Bits - 1);

/// What a block's dot product starts from, for codes that count from the middle and from 0. These take the places of
/// the halves' sums, which none of these types needs.
constexpr int centered_start = first_half_sum;
constexpr int unsigned_start = second_half_sum;

I32 add_dots(I32 sums, U8 unsigned_bytes, U8 signed_bytes) {
    Dot<8> dot(sums);
    dot.add<0, 1>(unsigned_bytes, signed_bytes);
    return dot.total();
}

template <int Bits>
[[gnu::flatten]] void prepare(const float* x, int64_t length, std::byte* prepared) {
    quantize_within(128 - middle<Bits>, x, length, prepared);
    auto* const groups = reinterpret_cast<ActivationGroup*>(prepared);
    const I32 is_paired = generate<I32>([](int i) { return i % 4; }) < pairs;
    for (int64_t i = 0; i < divide_up(length, lanes * block_elements); ++i) {
        ActivationGroup& group = groups[i];
        // x1 x2, and what the 128 in each unsigned weight adds.
        const I32 raised = add_dots(I32{}, 128 - U8{}, group.halves[1]);
        const I32 excess = is_paired ? add_dots(I32{}, group.halves[0] ^ 128, group.halves[1])
                                     : add_dots(raised, 128 - U8{}, group.halves[0]);
        const I32 centered = -reduce_runs<4>(excess, Plus{});
        const I32 sums = shuffle(group.summaries, [](int j) { return j / 4 * 4 + block_sum; });
        const I32 slots = generate<I32>([](int j) { return j % 4; });
        group.summaries = slots == centered_start   ? centered
                          : slots == unsigned_start ? centered - correction<middle<Bits>>(sums)
                                                    : group.summaries;
    }
}

/// The w1 of each pair is a signed byte. All other weights have 128 added.
template <Coding C>
struct WinogradBlock : PanelBlock<false, C.has_offsets> {
    static_assert(!C.by_halves && (C.zero == 0 || C.zero == middle<C.bits>));
    using PanelBlock<false, C.has_offsets>::codes;

    static constexpr int step_columns = 6;
    template <Coding>
    static constexpr uint8_t raise(int step) {
        return (step < pairs ? 256 : 128) - middle<C.bits>;
    }
    static constexpr int factor = 1;

    /// The sum of w1 w2.
    I32 row_terms[panel_vectors];

    void complete(int vector) {
        I32 sum{};
        unroll<pairs>([&](auto step) { sum = add_dots(sum, codes[4 + step][vector], codes[step][vector]); });
        row_terms[vector] = sum;
    }

    template <int, int Columns>
    void dots(const ActivationBlock* const* x, I32 (&totals)[Columns][panel_vectors]) const {
        const auto four = [&](int c, int step) { return as<U8>(splat(x[c]->fours[step])); };
        const auto add_pair = [&](int c, int step) {
            const U8 x1 = four(c, step);
            const U8 x2 = four(c, 4 + step);
            unroll<panel_vectors>(
                [&](auto v) { totals[c][v] = add_dots(totals[c][v], x1 + codes[4 + step][v], x2 + codes[step][v]); });
        };
        const auto add_alone = [&](int c, int step) {
            unroll<panel_vectors>(
                [&](auto v) { totals[c][v] = add_dots(totals[c][v], codes[step][v], four(c, step)); });
        };
        // This order spills no register, and mixes the work of the adders with that of the multipliers.
        static_assert(pairs == 3);
        unroll<Columns>([&](auto c) {
            const I32 start = x[c]->summary(C.zero == 0 ? unsigned_start : centered_start);
            unroll<panel_vectors>([&](auto v) { totals[c][v] = start - row_terms[v]; });
            add_pair(c, 0);
        });
        unroll<Columns>([&](auto c) { add_pair(c, 1); });
        unroll<2 * Columns>([&](auto i) { add_alone(i % Columns, 3 + i / Columns * 4); });
        unroll<Columns>([&](auto c) { add_pair(c, 2); });
    }
};

template <class Unpack>
const ProductKernels* winograd_product(const ProductKernels& direct) {
    using Block = WinogradBlock<Unpack::coding>;
    static const ProductKernels kernels = [&] {
        ProductKernels own = direct;
        own.prepare = prepare<Unpack::coding.bits>;
        own.panel_bytes = panel_bytes<Block>;
        own.pack_panel = pack_panel<Block, Unpack>;
        own.multiply_panel = multiply_panel<Block>;
        return own;
    }();
    return &kernels;
}

/// Making room for the weights costs the activations up to an eighth of their range. These types can spare it, since
/// ggml gives their activations only one scale for eight blocks. Q4_0 would be rounded more coarsely than by ggml.
const ProductKernels* product(const TypeInfo& type, int64_t length, int64_t columns) {
    const ProductKernels* const direct = TENON_BASE_ISA::kernels().product(type, length, columns);
    switch (type.type) {
        case Type::q4_k: return winograd_product<UnpackWithMins<BlockQ4K, 4>>(*direct);
        case Type::q5_k: return winograd_product<UnpackWithMins<BlockQ5K, 5>>(*direct);
        case Type::iq3_s: return winograd_product<UnpackIq3S>(*direct);
        default: return direct;
    }
}

}  // namespace

Kernels kernels() {
    Kernels table = TENON_BASE_ISA::kernels();
    table.name = TENON_ISA_NAME;
    table.product = product;
    return table;
}

}  // namespace tenon::cpu::TENON_ISA
