#pragma once

#include "backends/cuda/module/kernels/unpack.cuh"

// Rows of any readable type and any strides, eight floats at a time.
namespace tenon::cuda {

struct alignas(16) FloatVector : std::array<float, 8> {};

constexpr int vectors_in(int64_t elements) {
    return static_cast<int>(divide_up(elements, 8));
}

__device__ inline float dot(const FloatVector& a, const FloatVector& b, float sum) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(a[i], b[i], sum);
    return sum;
}

__device__ inline FloatVector widen_vector(Type type, uint4 halves) {
    const uint32_t words[] = {halves.x, halves.y, halves.z, halves.w};
    FloatVector values;
    if (type == Type::f16) {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = widen_f16(words[i / 2] >> i % 2 * 16);
    } else {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = widen_bf16(words[i / 2] >> i % 2 * 16);
    }
    return values;
}

/// What is not a vector: part of a quantised block, or separate elements.
__device__ __noinline__ inline FloatVector gather_vector(Type type, const std::byte* row, int64_t stride, int first,
                                                         int length) {
    FloatVector values;
    if (is_float(type)) {
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = first + i < length ? load_scalar(type, row + (first + i) * stride) : 0;
        return values;
    }
    const Unit unit = load_any_unit(type, row, stride, first / unit_elements);
    // Selections, because an index that is known only at run time would move the unit from registers to memory.
    const bool late = (first & 16) != 0;
    const bool odd = (first & 8) != 0;
    const float scale = late ? unit.scales[1] : unit.scales[0];
    const float offset = late ? unit.offsets[1] : unit.offsets[0];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const uint32_t early_word = odd ? unit.codes[i / 4 + 2] : unit.codes[i / 4];
        const uint32_t late_word = odd ? unit.codes[i / 4 + 6] : unit.codes[i / 4 + 4];
        values[i] = fmaf(scale, static_cast<int8_t>((late ? late_word : early_word) >> i % 4 * 8), offset);
    }
    return values;
}

struct RowPart {
    const std::byte* row;
    /// An element of the row, and a multiple of 8.
    int first;
};

/// Elements past the end of the row are zero.
__device__ inline FloatVector load_vector(const Tensor& tensor, RowPart part) {
    if (!tensor.has_vectors)
        return gather_vector(tensor.type, part.row, tensor.strides[0], part.first, tensor.shape[0]);
    const std::byte* const address = part.row + part.first * tensor.strides[0];
    return tensor.type == Type::f32 ? at<FloatVector>(address) : widen_vector(tensor.type, at<uint4>(address));
}

__device__ inline RowPart part_at(const Tensor& tensor, const Place& place) {
    return {tensor.row(place), place[0]};
}

/// The vectors at `part(0)` to `part(Count - 1)`. For 16-bit floats all the loads are under way before any is used.
template <int Count, class Parts>
__device__ std::array<FloatVector, Count> load_vectors(const Tensor& tensor, Parts part) {
    std::array<FloatVector, Count> values;
    if (tensor.has_vectors && tensor.type != Type::f32) {
        uint4 halves[Count];
#pragma unroll
        for (int i = 0; i < Count; ++i) halves[i] = at<uint4>(part(i).row + 2 * part(i).first);
#pragma unroll
        for (int i = 0; i < Count; ++i) values[i] = widen_vector(tensor.type, halves[i]);
    } else {
#pragma unroll
        for (int i = 0; i < Count; ++i) values[i] = load_vector(tensor, part(i));
    }
    return values;
}

/// For a float type. Values past the end of the row are dropped.
__device__ inline void store_vector(const Tensor& tensor, const Place& place, const FloatVector& values) {
    std::byte* const address = tensor.address(place);
    if (!tensor.has_vectors) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            if (place[0] + i < tensor.shape[0]) store_scalar(tensor.type, address + i * tensor.strides[0], values[i]);
        }
    } else if (tensor.type == Type::f32) {
        put(address, values);
    } else {
        const auto word = [&](int i) {
            return narrow(tensor.type, values[2 * i]) | uint32_t{narrow(tensor.type, values[2 * i + 1])} << 16;
        };
        put(address, uint4{word(0), word(1), word(2), word(3)});
    }
}

}  // namespace tenon::cuda
