#pragma once

#include "backends/cuda/module/kernels/float_vector.cuh"

// The quantised types that graphs write, as to a KV cache. They are rounded as in types/codecs/linear.cpp.
namespace tenon::cuda {

using UnitValues = std::array<float, unit_elements>;

inline bool is_encodable(Type type) {
    return type == Type::q4_0 || type == Type::q4_1 || type == Type::q5_0 || type == Type::q5_1 || type == Type::q8_0;
}

__device__ inline float limit_to(float value, float low, float high) {
    return fminf(fmaxf(value, low), high);
}

inline constexpr float largest_f16 = 65504;

__device__ inline float inverse_of(float scale) {
    return fabsf(scale) >= 0x1p-126F ? 1 / scale : 0;
}

/// The first of the values that lie furthest from zero.
__device__ inline float extreme_of(const UnitValues& values) {
    float extreme = 0;
    for (const float value : values) extreme = fabsf(value) > fabsf(extreme) ? value : extreme;
    return extreme;
}

__device__ inline void encode_bytes(const UnitValues& values, BlockQ8_0& block) {
    const float scale = fminf(fabsf(extreme_of(values)) / 127, largest_f16);
    const float inverse = inverse_of(scale);
    block.scale = narrow_f16(scale);
    for (int i = 0; i < unit_elements; ++i) {
        block.codes[i] = static_cast<int8_t>(limit_to(roundf(values[i] * inverse), -127, 127));
    }
}

/// Q4_0, Q4_1, Q5_0 and Q5_1 are a scale, perhaps an offset, perhaps the fifth bits, and then the nibbles.
__device__ inline void encode_levels(const UnitValues& values, bool has_offset, bool has_fifth_bit, std::byte* block) {
    const float top = has_fifth_bit ? 31 : 15;
    float offset = 0;
    float zero = 0;
    float scale = 0;
    if (has_offset) {
        float low = values[0];
        float high = values[0];
        for (const float value : values) low = fminf(low, value), high = fmaxf(high, value);
        offset = limit_to(low, -largest_f16, largest_f16);
        scale = limit_to((high - offset) / top, 0, largest_f16);
    } else {
        zero = (top + 1) / 2;
        scale = limit_to(extreme_of(values) / -zero, -largest_f16, largest_f16);
    }
    const float inverse = inverse_of(scale);
    const auto code = [&](int i) {
        return static_cast<uint32_t>(limit_to((values[i] - offset) * inverse + (zero + 0.5F), 0, top));
    };

    auto* field = reinterpret_cast<uint16_t*>(block);
    *field++ = narrow_f16(scale);
    if (has_offset) *field++ = narrow_f16(offset);
    auto* const nibbles = reinterpret_cast<uint8_t*>(has_fifth_bit ? field + 2 : field);
    uint32_t fifth_bits = 0;
    for (int i = 0; i < 16; ++i) {
        const uint32_t early = code(i);
        const uint32_t late = code(i + 16);
        nibbles[i] = static_cast<uint8_t>((early & 15) | late << 4);
        fifth_bits |= (early >> 4 | late >> 4 << 16) << i;
    }
    if (!has_fifth_bit) return;
    field[0] = static_cast<uint16_t>(fifth_bits);
    field[1] = static_cast<uint16_t>(fifth_bits >> 16);
}

/// Makes a block from the 32 elements of a row of `source` that start at `place`.
__device__ __noinline__ inline void encode(const Tensor& source, Place place, Type type, std::byte* block) {
    UnitValues values;
    for (float& value : values) {
        value = source.load(place);
        if (isnan(value)) value = 0;
        ++place[0];
    }
    if (type == Type::q8_0) return encode_bytes(values, *reinterpret_cast<BlockQ8_0*>(block));
    encode_levels(values, type == Type::q4_1 || type == Type::q5_1, type == Type::q5_0 || type == Type::q5_1, block);
}

}  // namespace tenon::cuda
