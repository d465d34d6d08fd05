// The products of each quantised type, with panels that multiply each weight by its activation.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/quantized_panels.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Where the dot product takes any byte, all types with a zero are raised to the same one and share their kernels.
constexpr Coding panel_coding(Coding coding) {
    if (unsigned_weights) return {8, coding.zero == 0 ? 0 : -sum_factor, coding.by_halves, coding.has_offsets};
    return {coding.bits < 4 ? 4 : coding.bits, coding.zero, coding.by_halves, coding.has_offsets};
}

template <int Parts>
struct Signs {
    /// All ones where the weight is negative.
    U8 flips[8];
    /// What the complements take from each dot product: the sum of the negative weights' magnitudes.
    I32 shortfalls[Parts];
};
struct NoSigns {};

constexpr int results_in_registers(Coding coding) {
    if (!many_registers) return 8;
    // Each result needs its dot product, its partial sum, and with halves its term.
    if (unsigned_weights) return coding.by_halves ? 9 : 12;
    // Without a dot product, weights of more than four bits need two registers for each sum.
    return coding.bits <= 4 && lanes > 1 ? 16 : 12;
}

template <Coding C>
struct DirectBlock : PanelBlock<C.by_halves, C.has_offsets> {
    using PanelBlock<C.by_halves, C.has_offsets>::parts;
    using PanelBlock<C.by_halves, C.has_offsets>::codes;

    static constexpr int steps = 8 / parts;
    static constexpr int most_results = results_in_registers(C);
    template <Coding From>
    static constexpr uint8_t raise(int /*step*/) {
        return C.zero - From.zero;
    }
    /// Chosen so that a stored sum undoes the zero as it is.
    static constexpr int factor = sums_pairs && C.zero != 0 ? -sum_factor / C.zero : 1;
    /// Whether signed weights are kept as magnitudes. A negative one then meets the complement of its activation, which
    /// is one less than the negative and quicker to make.
    static constexpr bool keeps_magnitudes = sums_pairs && C.bits == 8;

    [[no_unique_address]] std::conditional_t<keeps_magnitudes, Signs<parts>, NoSigns> signs;

    static constexpr int sum_of(int part) { return C.by_halves ? first_half_sum + part : block_sum; }
    static F32 activation_sum(const ActivationBlock& x, int part) { return to_float(x.summary(sum_of(part))); }
    F32 to_floats(I32 total, int /*part*/) const { return to_float(total); }

    void complete() {
        if constexpr (keeps_magnitudes) {
            unroll<parts>([&](auto part) {
                Dot<1> shortfall(I32{});
                unroll<steps>([&](auto step) {
                    U8& four = codes[part * steps + step];
                    const auto flips = as<U8>(four >= 128);
                    four = (four ^ flips) - flips;
                    signs.flips[part * steps + step] = flips;
                    shortfall.add<step, steps>(four, flips);
                });
                signs.shortfalls[part] = -shortfall.total();
            });
        }
    }

    template <int Part, int Columns, int Vectors>
    static void dots(const DirectBlock* w, const ActivationBlock* const* x, I32 (&totals)[Columns][Vectors]) {
        unroll<Columns * Vectors>([&](auto i) {
            I32& total = totals[i / Vectors][i % Vectors];
            if constexpr (keeps_magnitudes) {
                total = w[i % Vectors].signs.shortfalls[Part];
            } else {
                total = correction<C.zero * factor>(x[i / Vectors]->summary(sum_of(Part)));
            }
        });
        const auto weights = [&](int step, int v) { return w[v].codes[Part * steps + step]; };
        const auto run = [&](int c, int half) {
            return reinterpret_cast<const std::byte*>(x[c]->fours + 4 * (Part + half));
        };
        if constexpr (keeps_magnitudes) {
            const auto flips = [&](int step, int v) { return w[v].signs.flips[Part * steps + step]; };
            add_outer_products<7, 1, steps>(weights, flips, run, totals);
        } else {
            add_outer_products<C.bits, factor, steps>(weights, nullptr, run, totals);
        }
    }
};

}  // namespace

const ProductKernels* quantized_product(const TypeInfo& type) {
    return with_unpacker(type.type, [&](auto unpacker) -> const ProductKernels* {
        using Unpack = typename decltype(unpacker)::type;
        using Block = DirectBlock<panel_coding(Unpack::coding)>;
        static const ProductKernels kernels{
            quantized_bytes, quantize,           quantized_multiply_rows<Unpack>(), quantized_row_columns + 1,
            panel_rows,      panel_bytes<Block>, pack_panel<Block, Unpack>,         multiply_panel<Block>,
            deal_blocks,     regroup_blocks,     most_panel_vectors * width};
        return type.has_offsets == Block::has_offsets ? &kernels : nullptr;
    });
}

}  // namespace tenon::cpu::TENON_ISA
