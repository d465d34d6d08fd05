// Products of weights of up to five bits with many columns, by Winograd's inner product:
//
//   x1 w1 + x2 w2 = (x1 + w2) (x2 + w1) - x1 x2 - w1 w2
//
// The last two terms belong to a column alone and to a row alone, and are worked out once. So two additions take the
// place of a multiplication, and a Zen core has two adders that would otherwise idle beside its two multipliers.
// Intel's cores have none to spare. Sums of integers are exact, so the result is that of the kernel for few columns.

#include "backends/cpu/simd/zen/winograd_products.h"

#include "backends/cpu/simd/quantized_panels.h"
#include "backends/cpu/simd/rounding.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// So many of a block's eight steps are paired, each even one with the next. Pairing all would make the adders the
/// bottleneck.
constexpr int paired_steps = 6;

/// A code plus an activation must fit in a byte, so activations are rounded to the range from `-depth` to `height`.
/// A block's scale has the sign of its largest value. Those of the other sign are mostly well short of that, so most
/// blocks are rounded as they would be to a whole byte.
constexpr int height = 127;
template <int Bits>
constexpr int depth = 256 - (1 << Bits) - height;

/// What is taken from each code, so that its sum with an activation is a signed byte.
template <int Bits>
constexpr int pivot = 128 - depth<Bits>;

/// The bits of 1.5 * 2^23. An integer that is added to them adds as much to the float, so one subtraction of floats
/// both takes the row's term from a sum and converts it.
constexpr int32_t float_bias = 0x4b400000;

I32 add_dots(I32 sums, U8 unsigned_bytes, U8 signed_bytes) {
    Dot<8> dot(sums);
    dot.add<0, 1>(unsigned_bytes, signed_bytes);
    return dot.total();
}

template <int Bits>
[[gnu::flatten]] void prepare(const float* x, int64_t length, std::byte* prepared) {
    quantize_by_peaks(height, x, length, prepared, [](const float* group) {
        // Compared as integers, so that a NaN is the largest and reaches the result through the scale.
        const auto largest_of_sign = [&](int32_t sign) {
            return max(combine_in_blocks(
                           group, [&](I32 bits) { return bits ^ sign; }, Larger{}),
                       I32{});
        };
        const I32 up = largest_of_sign(0);
        const I32 down = largest_of_sign(INT32_MIN);
        const F32 for_other_sign = as<F32>(up < down ? up : down) * (float{height} / depth<Bits>);
        const auto peak = as<F32>(max(max(up, down), as<I32>(for_other_sign)));
        return up < down ? -peak : peak;
    });
}

/// A dealt block has its sum as a float, and in the places of its halves' sums what its dot products start from.
template <Coding C>
I32 dealt_summaries(const ActivationGroup& group) {
    I32 starts[2];
    unroll<2>([&](auto half) {
        const U8 x = group.halves[half];
        const I32 step = generate<I32>([&](int i) { return 4 * half + i % 4; });
        const U32 partner = shuffle(as<U32>(x), [](int i) { return i ^ 1; });
        // x1 x2, and what the 128 in each unsigned weight adds.
        const U32 raised = (step < paired_steps ? partner : U32{}) ^ 0x80808080;
        const I32 excess = add_dots(I32{}, as<U8>(step < paired_steps && step % 2 == 0 ? U32{} : raised), x);
        starts[half] = add_dots(-excess, pivot<C.bits> - C.zero - U8{}, x);
    });
    const I32 terms[4] = {I32{}, I32{}, C.by_halves ? starts[0] : starts[0] + starts[1], starts[1]};
    const I32 slots = generate<I32>([](int i) { return i % 4; });
    return slots == int{block_scale} ? group.summaries
           : slots == int{block_sum} ? as<I32>(to_float(group.summaries))
                                     : fold_within_lanes(terms, Plus{}) + float_bias;
}

template <Coding C>
[[gnu::flatten]] void deal(const std::byte* groups, int64_t length, std::byte* runs) {
    deal_with(groups, length, runs, [](const ActivationGroup& group) { return dealt_summaries<C>(group); });
}

/// The w1 of each pair is a signed byte. All other weights have 128 added.
template <Coding C>
struct WinogradBlock : PanelBlock<C.by_halves, C.has_offsets> {
    static_assert(!(C.by_halves && C.has_offsets) && C.zero <= pivot<C.bits>);
    using PanelBlock<C.by_halves, C.has_offsets>::parts;
    using PanelBlock<C.by_halves, C.has_offsets>::codes;

    static constexpr int most_results = C.by_halves ? 9 : 12;
    template <Coding>
    static constexpr uint8_t raise(int step) {
        return (step < paired_steps && step % 2 == 0 ? 256 : 128) - pivot<C.bits>;
    }
    static constexpr int factor = 1;

    /// The sum of w1 w2, and the bias.
    F32 row_terms[parts];

    static F32 activation_sum(const ActivationBlock& x, int /*part*/) { return as<F32>(x.summary(block_sum)); }
    F32 to_floats(I32 total, int part) const { return as<F32>(total) - row_terms[part]; }

    void complete() {
        I32 sums[2] = {splat(float_bias), splat(float_bias)};
        unroll<paired_steps / 2>([&](auto pair) {
            I32& sum = sums[pair * parts / 4];
            sum = add_dots(sum, codes[2 * pair + 1], codes[2 * pair]);
        });
        unroll<parts>([&](auto part) { row_terms[part] = as<F32>(sums[part]); });
    }

    template <int Part, int Columns, int Vectors>
    static void dots(const WinogradBlock* w, const ActivationBlock* const* x, I32 (&totals)[Columns][Vectors]) {
        const auto four = [&](int c, int step) { return as<U8>(splat(x[c]->fours[step])); };
        const auto add_pair = [&](int step, bool is_first) {
            unroll<Columns>([&](auto c) {
                const U8 x1 = four(c, step);
                const U8 x2 = four(c, step + 1);
                unroll<Vectors>([&](auto v) {
                    const I32 before = is_first ? x[c]->summary(first_half_sum + Part) : totals[c][v];
                    totals[c][v] = add_dots(before, x1 + w[v].codes[step + 1], x2 + w[v].codes[step]);
                });
            });
        };
        const auto add_alone = [&](int step) {
            unroll<Columns>([&](auto c) {
                unroll<Vectors>(
                    [&](auto v) { totals[c][v] = add_dots(totals[c][v], w[v].codes[step], four(c, step)); });
            });
        };
        // This order mixes the work of the adders with that of the multipliers.
        static_assert(paired_steps == 6);
        add_pair(4 * Part, true);
        if constexpr (Part + 1 == parts) add_alone(6);
        if constexpr (Part == 0) add_pair(2, false);
        if constexpr (Part + 1 == parts) add_alone(7);
        if constexpr (parts == 1) add_pair(4, false);
    }
};

template <class Unpack>
void replace_panels(ProductKernels& kernels) {
    using Block = WinogradBlock<Unpack::coding>;
    kernels.prepare = prepare<Unpack::coding.bits>;
    kernels.deal = deal<Unpack::coding>;
    kernels.panel_bytes = panel_bytes<Block>;
    kernels.pack_panel = pack_panel<Block, Unpack>;
    kernels.multiply_panel = multiply_panel<Block>;
}

}  // namespace

// These types can spare the activations' range, since ggml gives those only one scale for eight blocks. Q6_K's would
// lose too much. Q4_0 would be 15% quicker, but its activations would no longer be rounded as ggml and the other back
// ends round them, and a little more coarsely.
void use_winograd_panels(Type type, ProductKernels& kernels) {
    switch (type) {
        case Type::q3_k: return replace_panels<UnpackQ3K>(kernels);
        case Type::q4_k: return replace_panels<UnpackWithMins<BlockQ4K, 4>>(kernels);
        case Type::q5_k: return replace_panels<UnpackWithMins<BlockQ5K, 5>>(kernels);
        case Type::iq3_s: return replace_panels<UnpackIq3S>(kernels);
        default: return;
    }
}

}  // namespace tenon::cpu::TENON_ISA
