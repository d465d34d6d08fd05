// Products of unquantised weights with activations that stay F32.

#include "backends/cpu/simd/float_products.h"

#include "backends/cpu/simd/parts.h"

namespace tenon::cpu::TENON_ISA {
namespace {

struct Floats {
    static constexpr int values_per_word = 1;

    static F32 splat_word(const std::byte* word) { return splat(load<float>(word)); }
    static F32 to_words(const float* x, int64_t count) {
        return count >= width ? load(x) : load_bytes<F32>(x, 4 * count);
    }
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

}  // namespace

const ProductKernels* float_product(const TypeInfo& type, int64_t length, int64_t columns) {
    switch (type.type) {
        case Type::f32: return float_kernels<Widened<AsF32>, nullptr>(length, columns);
        case Type::f16: return float_kernels<Widened<AsF16>, nullptr>(length, columns);
        case Type::bf16: return float_kernels<Widened<AsBf16>, nullptr>(length, columns);
        case Type::f8_e4m3: return float_kernels<Widened<AsF8>, nullptr>(length, columns);
        default: return nullptr;
    }
}

const ProductKernels* plain_product() {
    return &panel_kernels<Widened<AsF32>, 1, nullptr>;
}

}  // namespace tenon::cpu::TENON_ISA
