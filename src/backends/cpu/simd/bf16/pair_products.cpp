// Products of BF16 weights with activations rounded to BF16, by AVX-512's instruction for pairs of them. It does twice
// the work of a fused multiply-add, and takes the weights as the file has them. It counts subnormal values as zero.
//
// This is all that the instruction is good for, so the rest of the table is that of TENON_BASE_ISA.

#include "backends/cpu/simd/float_products.h"

namespace tenon::cpu::TENON_BASE_ISA {
Kernels kernels();
}

namespace tenon::cpu::TENON_ISA {
namespace {

[[gnu::flatten]] void round_activations(const float* x, int64_t length, std::byte* pairs) {
    for_parts(length, [&](auto part) { part.template store<AsBf16>(pairs, part.load(x)); });
    if (length % 2 != 0) store(pairs + 2 * length, uint16_t{0});
}

struct Pairs {
    static constexpr int values_per_word = 2;

    static F32 splat_word(const std::byte* word) { return as<F32>(splat(load<int32_t>(word))); }
    static F32 to_words(const float* x, int64_t count) {
        const auto half = [&](int64_t at) {
            return AsBf16::narrow(at < count ? load_bytes<F32>(x + at, 4 * smaller(count - at, width)) : F32{});
        };
        const Halves both[2] = {half(0), half(width)};
        return load(both);
    }
    static F32 multiply_add(F32 w, F32 x, F32 sum) { return _mm512_dpbf16_ps(sum, as<__m512bh>(w), as<__m512bh>(x)); }
};

struct PairReader {
    using Multiplier = Pairs;
    static constexpr int word_bytes = 4;

    template <class Body>
    static void for_parts(int64_t length, Body body) {
        int64_t at = 0;
        for (; 2 * (at + width) <= length; at += width) {
            body(Part<true>{at, width}, [&](const std::byte* row) { return load(row + at * word_bytes); });
        }
        // A row of odd length ends within a word, and what follows it could be a NaN.
        if (const int64_t rest = length - 2 * at; rest > 0) {
            body(Part<false>{at, words<Pairs>(rest)},
                 [&](const std::byte* row) { return load_bytes<F32>(row + at * word_bytes, 2 * rest); });
        }
    }
};

const ProductKernels* product(const TypeInfo& type, int64_t length, int64_t columns) {
    return type.type == Type::bf16 ? float_kernels<PairReader, round_activations>(length, columns)
                                   : TENON_BASE_ISA::kernels().product(type, length, columns);
}

}  // namespace

Kernels kernels() {
    Kernels table = TENON_BASE_ISA::kernels();
    table.name = TENON_ISA_NAME;
    table.product = product;
    return table;
}

}  // namespace tenon::cpu::TENON_ISA
