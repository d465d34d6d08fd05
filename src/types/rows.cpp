#include "types/rows.h"

#include <algorithm>
#include <cmath>

#include "types/blocks.h"
#include "types/codecs/bits.h"
#include "types/half.h"

namespace tenon {
namespace {

/// A multiple of every type's block.
constexpr int64_t piece = 256;

const void* block_at(Type type, const void* blocks, int64_t element) {
    return static_cast<const std::byte*>(blocks) + row_bytes(type, element);
}

template <class Bits>
std::optional<int64_t> find_full_exponent(const void* elements, int64_t count, Bits exponent) {
    const auto is_full = [&](int64_t i) {
        return (load<Bits>(static_cast<const std::byte*>(elements) + i * sizeof(Bits)) & exponent) == exponent;
    };
    int64_t start = 0;
    // A loop of fixed length with no early exit is one that compilers vectorise.
    for (; start + piece <= count; start += piece) {
        Bits found = 0;
        for (int64_t i = 0; i < piece; ++i) found |= static_cast<Bits>(is_full(start + i));
        if (found != 0) break;
    }
    for (; start < count; ++start) {
        if (is_full(start)) return start;
    }
    return std::nullopt;
}

std::optional<int64_t> find_non_finite_scale(const TypeInfo& row, const void* blocks, int64_t count) {
    for (int64_t start = 0; start < count; start += piece) {
        const int64_t length = std::min(piece, count - start);
        int8_t values[piece];
        float scales[piece / unpack_group];
        float offsets[piece / unpack_group] = {};
        row.unpack(block_at(row.type, blocks, start), length, values, scales, offsets);
        for (int64_t group = 0; group < length / unpack_group; ++group) {
            if (!std::isfinite(scales[group] + offsets[group]))
                return (start + group * unpack_group) / row.block_elements;
        }
    }
    return std::nullopt;
}

/// The exponent 255 is this format's NaN, though it decodes like any other.
std::optional<int64_t> find_nan_exponent(const BlockMxfp4* blocks, int64_t count) {
    for (int64_t i = 0; i < count / BlockMxfp4::elements; ++i) {
        if (blocks[i].exponent == 255) return i;
    }
    return std::nullopt;
}

}  // namespace

float dot(Type a_type, const void* a, Type b_type, const void* b, int64_t count) {
    double sums[4] = {};
    for (int64_t start = 0; start < count; start += piece) {
        const int64_t length = std::min(piece, count - start);
        float x[piece];
        float y[piece];
        info(a_type).decode(block_at(a_type, a, start), x, length);
        info(b_type).decode(block_at(b_type, b, start), y, length);
        std::fill(x + length, x + piece, 0.0F);
        std::fill(y + length, y + piece, 0.0F);
        for (int64_t i = 0; i < length; i += 4) {
#pragma GCC unroll 4
            for (int lane = 0; lane < 4; ++lane) sums[lane] += static_cast<double>(x[i + lane]) * y[i + lane];
        }
    }
    return static_cast<float>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

std::optional<int64_t> find_non_finite_block(Type type, const void* blocks, int64_t count) {
    switch (type) {
        case Type::f16: return find_full_exponent<uint16_t>(blocks, count, 0x7c00);
        case Type::bf16: return find_full_exponent<uint16_t>(blocks, count, 0x7f80);
        case Type::f8_e4m3: return find_full_exponent<uint8_t>(blocks, count, f8_nan);
        case Type::f32: return find_full_exponent<uint32_t>(blocks, count, 0x7f800000);
        case Type::f64: return find_full_exponent<uint64_t>(blocks, count, uint64_t{0x7ff} << 52);
        case Type::mxfp4: return find_nan_exponent(static_cast<const BlockMxfp4*>(blocks), count);
        default: return info(type).quantized ? find_non_finite_scale(info(type), blocks, count) : std::nullopt;
    }
}

}  // namespace tenon
