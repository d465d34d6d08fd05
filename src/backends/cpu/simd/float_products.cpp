// Products of unquantised weights with activations that stay F32.

#include "backends/cpu/simd/float_products.h"

#include "backends/cpu/simd/parts.h"

namespace tenon::cpu::TENON_ISA {
namespace {

struct Floats {
    static constexpr int values_per_word = 1;

    static F32 splat_word(const std::byte* word) { return splat(load<float>(word)); }
    static F32 multiply_add(F32 w, F32 x, F32 sum) { return fma(w, x, sum); }
};

template <class Format>
struct Widened {
    using Multiplier = Floats;
    static constexpr int word_bytes = sizeof(typename Format::Packed) / width;

    template <class Body>
    static void for_parts(int64_t length, Body body) {
        TENON_ISA::for_parts(length, [&](auto part) {
            body(part, [&](const std::byte* row) { return part.template load<Format>(row); });
        });
    }
};

template <class Format>
constexpr ProductKernels kernels_for = float_kernels<Widened<Format>>(nullptr);

}  // namespace

const ProductKernels* float_product(const TypeInfo& type) {
    switch (type.type) {
        case Type::f32: return &kernels_for<AsF32>;
        case Type::f16: return &kernels_for<AsF16>;
        case Type::bf16: return &kernels_for<AsBf16>;
        case Type::f8_e4m3: return &kernels_for<AsF8>;
        default: return nullptr;
    }
}

}  // namespace tenon::cpu::TENON_ISA
