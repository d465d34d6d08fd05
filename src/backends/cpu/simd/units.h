#pragma once

#include "backends/cpu/simd/unpack_codebook.h"
#include "backends/cpu/simd/unpack_large.h"
#include "backends/cpu/simd/unpack_small.h"
#include "backends/cpu/simd/unpack_ternary.h"

// Walking along a row of quantised weights, one unit at a time.
namespace tenon::cpu::TENON_ISA {

template <class Unpack>
inline constexpr bool is_bulky = requires {
    requires Unpack::is_bulky;
};

/// 0 where it is known only at run time.
template <class Unpack>
constexpr int fixed_unit_bytes() {
    if constexpr (std::is_void_v<typename Unpack::Block>) {
        return 0;
    } else {
        return sizeof(typename Unpack::Block) * Unpack::blocks * block_elements / Unpack::Block::elements;
    }
}

template <class Unpack>
inline int64_t unit_bytes(const Weights& weights) {
    if constexpr (fixed_unit_bytes<Unpack>() > 0) return fixed_unit_bytes<Unpack>();
    return weights.type->block_bytes * (Unpack::blocks * block_elements / weights.type->block_elements);
}

template <class Unpack>
constexpr bool may_end_within_unit() {
    if constexpr (std::is_void_v<typename Unpack::Block>) {
        return true;
    } else {
        return Unpack::Block::elements < Unpack::blocks * block_elements;
    }
}

/// The unit in which a row ends, copied if reading all of it would leave the tensor.
template <class Unpack>
class LastUnit {
public:
    const std::byte* readable(const std::byte* bytes, const Weights& weights) {
        if (size == 0 || weights.end - bytes >= size) [[likely]]
            return bytes;
        std::memset(copy_, 0, size);
        std::memcpy(copy_, bytes, weights.end - bytes);
        return copy_;
    }

private:
    static constexpr int size = fixed_unit_bytes<Unpack>();
    alignas(8) std::byte copy_[size + 1];
};

/// Calls `use` with a value of the unpacker's type, wrapped so that none need be made.
template <class Use>
inline auto with_unpacker(Type type, Use use) {
    using std::type_identity;
    switch (type) {
        case Type::q4_0: return use(type_identity<UnpackFourBits<BlockQ4_0, false>>{});
        case Type::q4_1: return use(type_identity<UnpackFourBits<BlockQ4_1, true>>{});
        case Type::q5_0: return use(type_identity<UnpackNibbles<BlockQ5_0, 5, false>>{});
        case Type::q5_1: return use(type_identity<UnpackNibbles<BlockQ5_1, 5, true>>{});
        case Type::q8_0: return use(type_identity<UnpackQ8_0>{});
        case Type::q2_k: return use(type_identity<UnpackQ2K>{});
        case Type::q3_k: return use(type_identity<UnpackQ3K>{});
        case Type::q4_k: return use(type_identity<UnpackWithMins<BlockQ4K, 4>>{});
        case Type::q5_k: return use(type_identity<UnpackWithMins<BlockQ5K, 5>>{});
        case Type::q6_k: return use(type_identity<UnpackQ6K>{});
        case Type::iq4_nl: return use(type_identity<UnpackIq4Nl>{});
        case Type::iq4_xs: return use(type_identity<UnpackIq4Xs>{});
        case Type::mxfp4: return use(type_identity<UnpackMxfp4>{});
        case Type::tq2_0: return use(type_identity<UnpackTq2_0>{});
        case Type::tq1_0: return use(type_identity<UnpackTq1_0>{});
        case Type::q2_0: return use(type_identity<UnpackQ2_0>{});
        case Type::q1_0: return use(type_identity<UnpackQ1_0>{});
        case Type::nvfp4: return use(type_identity<UnpackNvfp4>{});
        case Type::iq1_s: return use(type_identity<UnpackIq1S>{});
        case Type::iq1_m: return use(type_identity<UnpackIq1M>{});
        case Type::iq2_xxs: return use(type_identity<UnpackIq2Xxs>{});
        case Type::iq2_xs: return use(type_identity<UnpackIq2Xs>{});
        case Type::iq2_s: return use(type_identity<UnpackIq2S>{});
        case Type::iq3_xxs: return use(type_identity<UnpackIq3Xxs>{});
        case Type::iq3_s: return use(type_identity<UnpackIq3S>{});
        default: return use(type_identity<UnpackAny>{});
    }
}

/// Turns a stored sum into what undoes `Zero` in the weights.
template <int Zero>
inline I32 correction(I32 stored_sum) {
    if constexpr (Zero == 0) {
        return I32{};
    } else {
        return stored_sum >> __builtin_ctz(-sum_factor / Zero);
    }
}

using MultiplyRows = void (*)(const Weights& weights, const Tile& tile, Bands bands);
template <class Unpack>
MultiplyRows quantized_multiply_rows();

}  // namespace tenon::cpu::TENON_ISA
