#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "backends/cuda/module/ops.h"
#include "base/arithmetic.h"

// Tensors as kernels see them. Types are told apart at run time, by branches that a whole launch takes alike, so
// that one compiled kernel serves them all.
namespace tenon::cuda {

/// An element's index along each axis.
using Place = std::array<int, ir::max_dims>;

/// A division takes some twenty instructions. In decode most indices are below their divisors, here and in Tensor.
__device__ inline int wrapped(int index, int length) {
    return index < length ? index : index % length;
}

struct Tensor {
    /// Null for an absent input.
    std::byte* data = nullptr;
    Type type = Type::f32;
    /// Whether rows are made of whole, aligned vectors of eight floats of this type.
    bool has_vectors = false;
    Place shape{};
    ir::Strides strides{};

    Tensor() = default;
    Tensor(const device::View& view)
        : data(view.data), type(view.type), has_vectors(is_made_of_vectors(view)), strides(view.strides) {
        std::copy(view.shape.begin(), view.shape.end(), shape.begin());
    }

    __device__ explicit operator bool() const { return data != nullptr; }

    __device__ std::byte* row(const Place& place) const {
        return data + place[1] * strides[1] + place[2] * strides[2] + place[3] * strides[3];
    }
    /// For a quantised type, axis 0 counts blocks.
    __device__ std::byte* address(const Place& place) const { return row(place) + place[0] * strides[0]; }

    /// The start of a row, counting rows through axes 1, 2 and 3.
    __device__ Place place_of_row(int index) const {
        if (index < shape[1]) return {0, index, 0, 0};
        const int matrix = index / shape[1];
        return {0, index % shape[1], matrix % shape[2], matrix / shape[2]};
    }
    /// The place of piece `index`, if each row is `pieces` pieces of `size` elements.
    __device__ Place place_of_piece(int index, int pieces, int size) const {
        if (index < pieces) return {index * size, 0, 0, 0};
        Place place = place_of_row(index / pieces);
        place[0] = index % pieces * size;
        return place;
    }
    __device__ Place place_of(int index) const { return place_of_piece(index, shape[0], 1); }

    /// Where a place falls if this tensor is repeated along each axis.
    __device__ Place repeated(Place place) const {
#pragma unroll
        for (int axis = 0; axis < ir::max_dims; ++axis) place[axis] = wrapped(place[axis], shape[axis]);
        return place;
    }

    __device__ float load(const Place& place) const;
    __device__ void store(const Place& place, float value) const;

private:
    static bool is_made_of_vectors(const device::View& view) {
        auto address_bits = reinterpret_cast<uintptr_t>(view.data);
        for (int axis = 1; axis < ir::max_dims; ++axis) address_bits |= view.shape[axis] > 1 ? view.strides[axis] : 0;
        return is_float(view.type) && view.has_dense_rows() && view.shape[0] % 8 == 0 && address_bits % 16 == 0;
    }
};

template <class T>
__device__ const T& at(const void* address) {
    return *static_cast<const T*>(address);
}

template <class T>
__device__ void put(void* address, const T& value) {
    *static_cast<T*>(address) = value;
}

// These four take the low 16 bits of a word.
__device__ inline float widen_f16(uint32_t bits) {
    return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
}
__device__ inline float widen_bf16(uint32_t bits) {
    return __uint_as_float(bits << 16);
}
__device__ inline uint16_t narrow_f16(float value) {
    return __half_as_ushort(__float2half_rn(value));
}
__device__ inline uint16_t narrow(Type type, float value) {
    return type == Type::f16 ? narrow_f16(value) : __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

/// For the float types and i32.
__device__ inline float load_scalar(Type type, const std::byte* address) {
    if (type == Type::f32) return at<float>(address);
    if (type == Type::i32) return static_cast<float>(at<int32_t>(address));
    const uint16_t bits = at<uint16_t>(address);
    return type == Type::f16 ? widen_f16(bits) : widen_bf16(bits);
}

__device__ inline void store_scalar(Type type, std::byte* address, float value) {
    if (type == Type::f32) return put(address, value);
    if (type == Type::i32) return put(address, __float2int_rz(value));
    put(address, narrow(type, value));
}

__device__ inline float Tensor::load(const Place& place) const {
    return load_scalar(type, address(place));
}

__device__ inline void Tensor::store(const Place& place, float value) const {
    store_scalar(type, address(place), value);
}

/// A tensor of i32 or i64 whose elements must lie in [0, limit).
struct Indices {
    Tensor tensor;
    int limit = 0;
    int* fault = nullptr;
    /// If it is negative, the indices from here to -1 stand for no row.
    int lowest = 0;

    __device__ int64_t stored(int i0, int i1, int i2 = 0) const {
        const std::byte* const address = tensor.address({i0, i1, i2, 0});
        return tensor.type == Type::i64 ? at<int64_t>(address) : at<int32_t>(address);
    }

    /// An index outside the range raises the fault and gives -1. One that stands for no row gives 0, so that work
    /// can go on as usual until its result is dropped.
    __device__ int operator()(int i0, int i1, int i2 = 0) const {
        const int64_t index = stored(i0, i1, i2);
        if (index >= lowest && index < limit) return std::max(static_cast<int>(index), 0);
        *fault = 1;
        return -1;
    }
};

inline Indices indices_of(const device::View& view, int64_t limit, const Stream& stream) {
    return {view, static_cast<int>(limit), stream.fault};
}

inline device::View swap_axes(device::View view, int a, int b) {
    std::swap(view.shape[a], view.shape[b]);
    std::swap(view.strides[a], view.strides[b]);
    return view;
}

/// Kernels number their items with an int.
inline bool is_countable(const ir::TensorType& tensor) {
    return tensor.elements() <= most_items;
}

/// The commonest condition for a kernel: the step has floats only, and countably many in its result.
inline bool has_only_floats(const Step& step) {
    for (const ir::Op& op : step.ops) {
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none && !is_float(step.view(input).type)) return false;
        }
    }
    return is_float(step.out().type) && is_countable(step.out());
}

/// Hands out aligned parts of a step's working memory. Without memory, it only adds up their sizes.
class Scratch {
public:
    explicit Scratch(const Step& step) : base_(step.view(step.ops.front().scratch).data) {}

    template <class T>
    T* take(int64_t count) {
        const auto start = reinterpret_cast<uintptr_t>(base_);
        const uintptr_t part = round_up(start, alignment) + used_;
        used_ += round_up<int64_t>(count * sizeof(T), alignment);
        return reinterpret_cast<T*>(part);
    }

    int64_t bytes() const { return used_ == 0 ? 0 : used_ + alignment; }

private:
    /// cuBLAS chooses its fastest kernels for operands aligned to this.
    static constexpr int alignment = 256;
    std::byte* base_;
    int64_t used_ = 0;
};

}  // namespace tenon::cuda
