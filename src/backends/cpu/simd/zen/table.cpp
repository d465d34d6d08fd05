// The table of TENON_BASE_ISA, with other products for some quantised types: Winograd's for many columns, and for few
// those that look up codebooks with VBMI.

#include "backends/cpu/simd/units.h"
#include "backends/cpu/simd/zen/winograd_products.h"

namespace tenon::cpu::TENON_BASE_ISA {
Kernels kernels();
}

namespace tenon::cpu::TENON_ISA {
namespace {

template <class Unpack>
constexpr bool has_signed_entries =
    std::is_same_v<Unpack, UnpackIq2Xxs> || std::is_same_v<Unpack, UnpackIq2Xs> || std::is_same_v<Unpack, UnpackIq2S> ||
    std::is_same_v<Unpack, UnpackIq3Xxs> || std::is_same_v<Unpack, UnpackIq3S>;

template <class Unpack>
ProductKernels own_kernels(Type type, ProductKernels kernels) {
    use_winograd_panels(type, kernels);
    if constexpr (has_signed_entries<Unpack>) kernels.multiply_rows = quantized_multiply_rows<Unpack>();
    return kernels;
}

const ProductKernels* product(const TypeInfo& type, int64_t length, int64_t columns) {
    const ProductKernels* const base = TENON_BASE_ISA::kernels().product(type, length, columns);
    if (base == nullptr || !type.quantized) return base;
    return with_unpacker(type.type, [&]<class Unpack>(std::type_identity<Unpack>) {
        static const ProductKernels kernels = own_kernels<Unpack>(type.type, *base);
        return &kernels;
    });
}

}  // namespace

Kernels kernels() {
    Kernels table = TENON_BASE_ISA::kernels();
    table.name = TENON_ISA_NAME;
    table.product = product;
    return table;
}

}  // namespace tenon::cpu::TENON_ISA
