#pragma once

#include "backends/cuda/module/kernels/norm.cuh"

// A projection's input, normalised and put into the form that its products read. A block prepares one row.
namespace tenon::cuda {

/// 32 activations rounded to signed bytes.
struct alignas(16) Rounded {
    Codes codes;
    float scale;
    /// Of each 16 rounded values, for the weights' offsets.
    std::array<float, 2> sums;
};

__device__ inline float dot(const Unit& weights, const Rounded& x, float sum) {
#pragma unroll
    for (int part = 0; part < 2; ++part) {
        int product = 0;
#pragma unroll
        for (int i = 4 * part; i < 4 * part + 4; ++i) {
            product = __dp4a(static_cast<int>(weights.codes[i]), static_cast<int>(x.codes[i]), product);
        }
        sum = fmaf(weights.scales[part] * x.scale, product, fmaf(weights.offsets[part], x.sums[part], sum));
    }
    return sum;
}

/// The larger of two magnitudes. Their bits sort as they do, and unlike fmaxf let a NaN win.
struct LargestMagnitude {
    __device__ float operator()(float a, float b) const {
        return __uint_as_float(std::max(__float_as_uint(a), __float_as_uint(b)));
    }
};

__device__ inline float largest_magnitude(const FloatVector& values, float largest) {
    for (const float value : values) largest = LargestMagnitude()(largest, fabsf(value));
    return largest;
}

/// Rounds the eight elements from `first` on into their unit of a row. Four neighbouring lanes make one unit, and the
/// whole warp must call, even where `first` has passed `length`.
__device__ inline void round_vector(const FloatVector& values, int first, int length, Rounded* row) {
    const float scale = across_lanes<LargestMagnitude, 4>(largest_magnitude(values, 0)) / 127;
    const float inverse = scale >= 0x1p-126F ? 1 / scale : 0;
    uint32_t words[2] = {};
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const int code = __float2int_rn(values[i] * inverse);
        words[i / 4] |= (code & 0xffU) << i % 4 * 8;
        sum += code;
    }
    sum = across_lanes<Sum, 2>(sum);
    if (first >= length) return;

    Rounded& unit = row[first / unit_elements];
    const int quarter = thread_index() % 4;
    unit.codes[2 * quarter] = words[0];
    unit.codes[2 * quarter + 1] = words[1];
    if (quarter % 2 == 0) unit.sums[quarter / 2] = sum * scale;
    if (quarter == 0) unit.scale = scale;
}

struct RoundRows {
    NormedRows in;
    Rounded* out;

    __device__ void operator()() const {
        const NormedRows::Row row = in.measure(block_index());
        const int length = in.x.shape[0];
        Rounded* const rounded = out + int64_t{block_index()} * (length / unit_elements);
        for (int start = 0; start < length; start += 8 * thread_count()) {
            const int first = start + 8 * thread_index();
            round_vector(first < length ? in.load(row, first) : FloatVector{}, first, length, rounded);
        }
    }
};

/// For cuBLAS. Each row is divided by a power of two, kept in `factors`, that brings it well within the range of F16.
struct NarrowRows {
    NormedRows in;
    /// A matrix.
    Tensor out;
    float* factors;

    __device__ void operator()() const {
        const NormedRows::Row row = in.measure(block_index());
        const auto for_vectors = [&](auto visit) {
            for (int first = 8 * thread_index(); first < in.x.shape[0]; first += 8 * thread_count()) {
                visit(first, in.load(row, first));
            }
        };
        float largest = 0;
        for_vectors([&](int /*first*/, const FloatVector& values) { largest = largest_magnitude(values, largest); });
        largest = fminf(fmaxf(across_block<LargestMagnitude>(largest), 0x1p-100F), 0x1p100F);
        const float factor = __uint_as_float(__float_as_uint(largest) & 0x7f800000U) * 0x1p-8F;
        const float inverse = 1 / factor;
        if (thread_index() == 0) factors[block_index()] = factor;
        for_vectors([&](int first, FloatVector values) {
            for (float& value : values) value *= inverse;
            store_vector(out, {first, block_index(), 0, 0}, values);
        });
    }
};

}  // namespace tenon::cuda
