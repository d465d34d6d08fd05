#pragma once

#include "backends/cuda/module/kernels/activations.cuh"
#include "backends/cuda/module/kernels/attention_spans.cuh"
#include "backends/cuda/module/kernels/fragments.cuh"

namespace tenon::cuda {

/// Attention for many queries on the tensor cores, over F16 keys and values of up to `Length` elements. A warp takes
/// sixteen queries whose heads share those. A lane has two of them, eight apart, and a quarter of their scores and
/// results.
///
/// Queries and weights are F32, so each goes in as two F16 numbers: its nearest, and the rest.
template <int Length>
struct AttendFragments : AttentionOperands {
    static constexpr int threads = 128;
    static constexpr int rows = 16 * threads / warp_size;
    static constexpr int tile_keys = 32;
    /// Weights are multiplied by this, to keep small ones out of F16's subnormal range.
    static constexpr float weight_unit = 0x1p14F;

    /// Neighbouring heads that have the same keys and the same values.
    int group_heads;

    struct Shared {
        /// One more vector than a row has puts neighbouring rows in different banks.
        uint4 keys[tile_keys][Length / 8 + 1];
        uint4 values[tile_keys][Length / 8 + 1];
        /// Whether a key's value is not finite. It is then stored as zeros, since it would spoil the queries that do
        /// not see it as well.
        bool is_spoilt[tile_keys];
        /// Each thread's own `rest` of its queries and entries of the mask, for which there are no registers.
        alignas(16) Words<4> query_rests[Length / 16][threads];
        float masks[tile_keys / 2][threads];
    };

    /// A left matrix as the sum of two.
    struct Split {
        Words<4> nearest;
        Words<4> rest;

        __device__ void set(int word, float first, float second) {
            const uint32_t high = narrow_f16(first) | uint32_t{narrow_f16(second)} << 16;
            nearest[word] = high;
            rest[word] = narrow_f16(first - widen_f16(high)) | uint32_t{narrow_f16(second - widen_f16(high >> 16))}
                                                                   << 16;
        }

        __device__ void add_product(const Words<2>& right, Accumulators<float>& sums) const {
            multiply_halves(rest, right, sums);
            multiply_halves(nearest, right, sums);
        }
    };

    struct Query {
        const std::byte* mask;
        float slope;
        /// The power of two that its elements were divided by.
        float factor;
        /// The total is of this lane's keys only.
        RunningSoftmax softmax;
    };

    /// By group of eight keys.
    using Scores = std::array<Accumulators<float>, tile_keys / 8>;
    using Results = std::array<Accumulators<float>, Length / 8>;

    constexpr int row_tiles() const { return divide_up(q.shape[1] * group_heads, rows); }
    constexpr int groups() const { return q.shape[2] / group_heads; }
    int64_t blocks() const { return int64_t{row_tiles()} * groups() * q.shape[3] * spans.count; }

    __device__ int span() const { return block_index() % spans.count; }
    __device__ int row_number(int which) const {
        return block_index() / spans.count % row_tiles() * rows + 16 * warp_index() + lane_index() / 4 + 8 * which;
    }

    /// The place in `q` of one of this lane's queries. Those past the last stand for the last.
    __device__ Place place_of(int which) const {
        const int index = std::min(row_number(which), q.shape[1] * group_heads - 1);
        const int group = block_index() / spans.count / row_tiles();
        return {0, index / group_heads, group % groups() * group_heads + index % group_heads, group / groups()};
    }

    __device__ Query begin(int which, std::array<Split, Length / 16>& left) const {
        const Place place = place_of(which);
        const std::byte* const row = q.row(place);
        const auto element = [&](int i) {
            const int index = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
            return index < q.shape[0] ? load_scalar(q.type, row + index * q.strides[0]) : 0;
        };
        float largest = 0;
        for (int i = 0; i < Length / 4; ++i) largest = LargestMagnitude()(largest, fabsf(element(i)));
        largest = fminf(fmaxf(across_lanes<LargestMagnitude, 4>(largest), 0x1p-100F), 0x1p127F);
        const float factor = __uint_as_float(__float_as_uint(largest) & 0x7f800000U) * 0x1p-14F;
        const float inverse = 1 / factor;
#pragma unroll
        for (int i = 0; i < Length / 8; ++i)
            left[i / 2].set(i % 2 * 2 + which, element(2 * i) * inverse, element(2 * i + 1) * inverse);
        const float sink = span() == 0 ? bias.sink(place[2]) : -INFINITY;
        return {bias.mask_row(place),
                bias.slope(place[2]) * mask_scale,
                factor,
                {sink, lane_index() % 4 == 0 ? weight_of(sink, sink) : 0}};
    }

    /// Of a tile, for element `i` of the scores of one group of eight.
    __device__ static int key_of(int group, int i) {
        return 8 * group + lane_index() % 4 * 2 + i % 2;
    }

    /// Four threads copy each key and its value.
    __device__ void copy_tile(const std::byte* keys, const std::byte* values, int sequence, int first_key,
                              Shared& shared) const {
        const int key = thread_index() / 4;
        const int row = row_of(std::min(first_key + key, key_count - 1), sequence);
        const auto vector_of = [&](const Tensor& tensor, const std::byte* start, int index) {
            return 8 * index < tensor.shape[0] ? at<uint4>(start + row * tensor.strides[1] + 16 * index) : uint4{};
        };
        uint32_t spoilt = 0;
#pragma unroll 2
        for (int step = 0; step < Length / 32; ++step) {
            const int index = 4 * step + thread_index() % 4;
            shared.keys[key][index] = vector_of(k, keys, index);
            const uint4 value = vector_of(v, values, index);
            uint32_t found = 0;
            // An exponent of all ones carries into the sign's place.
            for (const uint32_t word : {value.x, value.y, value.z, value.w})
                found |= ((word & 0x7c007c00U) + 0x04000400U) & 0x80008000U;
            shared.values[key][index] = found != 0 ? uint4{} : value;
            spoilt |= found;
        }
        const bool is_spoilt = across_lanes<Sum, 4>(spoilt != 0 ? 1.0F : 0.0F) != 0;
        if (thread_index() % 4 == 0) shared.is_spoilt[key] = is_spoilt;
    }

    __device__ void score(const std::array<Split, Length / 16>& left, const Query* queries, const Shared& shared,
                          Scores& scores) const {
        Scores products{};
#pragma unroll
        for (int step = 0; step < Length / 16; ++step) {
            const Split part{left[step].nearest, shared.query_rests[step][thread_index()]};
#pragma unroll
            for (int group = 0; group < tile_keys / 8; ++group) {
                const auto* const words =
                    reinterpret_cast<const uint32_t*>(&shared.keys[8 * group + lane_index() / 4][2 * step]);
                part.add_product({words[lane_index() % 4], words[lane_index() % 4 + 4]}, products[group]);
            }
        }
#pragma unroll
        for (int group = 0; group < tile_keys / 8; ++group) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const float product =
                    shared.is_spoilt[key_of(group, i)] ? NAN : products[group][i] * queries[i / 2].factor;
                scores[group][i] = score_of(product, shared.masks[4 * group + i][thread_index()]);
            }
        }
    }

    /// Turns one query's scores into weights, and shrinks its earlier results to match.
    __device__ static void soften(int which, RunningSoftmax& softmax, Scores& scores, Results& results) {
        float largest = softmax.largest;
#pragma unroll
        for (const Accumulators<float>& four : scores)
            largest = fmaxf(largest, fmaxf(four[2 * which], four[2 * which + 1]));
        largest = across_lanes<Largest, 4>(largest);
        const float correction = weight_of(softmax.largest, largest);
        softmax = {largest, softmax.total * correction};
#pragma unroll
        for (int i = 2 * which; i < 2 * which + 2; ++i) {
#pragma unroll
            for (Accumulators<float>& four : scores) softmax.total += four[i] = weight_of(four[i], largest);
#pragma unroll
            for (Accumulators<float>& four : results) four[i] *= correction;
        }
    }

    __device__ static void add_values(const Scores& weights, const Shared& shared, Results& results) {
        // The sums of two neighbouring groups lie just as a left matrix does.
        Split left[tile_keys / 16];
#pragma unroll
        for (int i = 0; i < tile_keys / 4; ++i)
            left[i / 4].set(i % 4, weights[i / 2][i % 2 * 2] * weight_unit,
                            weights[i / 2][i % 2 * 2 + 1] * weight_unit);
#pragma unroll
        for (int group = 0; group < Length / 8; ++group) {
            const Words<4> right = load_right_halves(&shared.values[lane_index()][group]);
            left[0].add_product({right[0], right[1]}, results[group]);
            left[1].add_product({right[2], right[3]}, results[group]);
        }
    }

    __device__ void finish(int which, RunningSoftmax softmax, const Results& results) const {
        softmax.total = across_lanes<Sum, 4>(softmax.total);
        if (row_number(which) >= q.shape[1] * group_heads) return;
        const Place place = place_of(which);
#pragma unroll
        for (int i = 0; i < Length / 4; ++i) {
            const int element = key_of(i / 2, i);
            if (element < out.shape[0])
                store(place, span(), element, results[i / 2][2 * which + i % 2] / weight_unit, softmax);
        }
    }

    __device__ void operator()() const {
        __shared__ Shared shared;
        std::array<Split, Length / 16> left;
        Query queries[] = {begin(0, left), begin(1, left)};
#pragma unroll
        for (int step = 0; step < Length / 16; ++step) shared.query_rests[step][thread_index()] = left[step].rest;
        const Place place = place_of(0);
        const std::byte* const keys = start_of(k, place[2], place[3]);
        const std::byte* const values = start_of(v, place[2], place[3]);

        Results results{};
        const int end = std::min((span() + 1) * spans.keys, key_count);
        for (int first_key = span() * spans.keys; first_key < end; first_key += tile_keys) {
            bool sees_any = false;
#pragma unroll 4
            for (int i = 0; i < tile_keys / 2; ++i) {
                const Query& query = queries[i % 4 / 2];
                const int key = first_key + key_of(i / 4, i);
                const float masking = key < key_count ? query.slope * bias.mask_at(query.mask, key) : -INFINITY;
                shared.masks[i][thread_index()] = masking;
                sees_any |= masking != -INFINITY;
            }
            // This also keeps the last tile until all have done with it.
            if (__syncthreads_or(sees_any ? 1 : 0) == 0) continue;
            copy_tile(keys, values, place[3], first_key, shared);
            __syncthreads();
            Scores scores;
            score(left, queries, shared, scores);
            soften(0, queries[0].softmax, scores, results);
            soften(1, queries[1].softmax, scores, results);
            add_values(scores, shared, results);
        }
        finish(0, queries[0].softmax, results);
        finish(1, queries[1].softmax, results);
    }
};

}  // namespace tenon::cuda
