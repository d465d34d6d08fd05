#pragma once

#include "backends/cuda/module/kernels/attention_spans.cuh"

namespace tenon::cuda {

/// For decode with few keys, where waiting for memory takes longer than reading it. A block takes one head of one
/// query, and a team of lanes each key. Keys, values and mask are all asked for at once, even where the mask will hide
/// them, and the block meets only at the end.
struct AttendRow : AttentionOperands {
    static constexpr int warps = most_threads / warp_size;
    /// A lane takes one FloatVector of a row.
    static constexpr int longest_row = 8 * warp_size;
    /// How many keys a team has under way.
    static constexpr int batch = 8;

    /// A power of two.
    int team_lanes;

    /// For keys or values, whose rows must also turn out to be aligned.
    static bool suits(const device::View& view) {
        return view.type == Type::f16 && view.has_dense_rows() && view.shape[0] % 8 == 0 &&
               view.shape[0] <= longest_row;
    }

    /// A team's softmax so far, and a lane's part of the weighted values.
    struct Progress {
        RunningSoftmax softmax{-INFINITY, 0};
        FloatVector sums{};

        __device__ void raise_to(float largest) {
            const float correction = weight_of(softmax.largest, largest);
            softmax = {largest, softmax.total * correction};
            for (float& sum : sums) sum *= correction;
        }

        __device__ void add(float score, uint4 halves) {
            const float weight = weight_of(score, softmax.largest);
            // A masked value may be a NaN.
            if (weight == 0) return;
            softmax.total += weight;
            const FloatVector values = widen_vector(Type::f16, halves);
            for (int i = 0; i < 8; ++i) sums[i] = fmaf(weight, values[i], sums[i]);
        }
    };

    /// Where a lane's FloatVector starts. In a short row, some lanes have none.
    __device__ int first_element() const { return 8 * (thread_index() & (team_lanes - 1)); }

    __device__ Progress go_through(const Place& query, int span) const {
        const int element = first_element();
        const FloatVector own_query = element < q.shape[0] ? load_vector(q, {q.row(query), element}) : FloatVector{};
        const std::byte* const keys = start_of(k, query[2], query[3]) + 2 * element;
        const std::byte* const values = start_of(v, query[2], query[3]) + 2 * element;
        const std::byte* const mask = bias.mask_row(query);
        const float slope = bias.slope(query[2]) * mask_scale;
        const int teams = most_threads / team_lanes;
        const int team = thread_index() / team_lanes;
        const int end = std::min((span + 1) * spans.keys, key_count);

        Progress progress;
        for (int first = span * spans.keys; first < end; first += batch * teams) {
            uint4 key_parts[batch];
            uint4 value_parts[batch];
            uint16_t maskings[batch];
#pragma unroll
            for (int i = 0; i < batch; ++i) {
                const int key = std::min(first + i * teams + team, end - 1);
                const int row = row_of(key, query[3]);
                key_parts[i] = element < k.shape[0] ? at<uint4>(keys + row * k.strides[1]) : uint4{};
                value_parts[i] = element < v.shape[0] ? at<uint4>(values + row * v.strides[1]) : uint4{};
                maskings[i] = mask != nullptr ? at<uint16_t>(mask + key * bias.mask.strides[0]) : 0;
            }

            float scores[batch];
#pragma unroll
            for (int i = 0; i < batch; ++i) scores[i] = dot(widen_vector(Type::f16, key_parts[i]), own_query, 0);
            for (int distance = 1; distance < team_lanes; distance *= 2) {
#pragma unroll
                for (float& score : scores) score += __shfl_xor_sync(0xffffffffU, score, distance);
            }
            float largest = progress.softmax.largest;
#pragma unroll
            for (int i = 0; i < batch; ++i) {
                scores[i] =
                    score_of(scores[i], first + i * teams + team < end ? slope * widen_f16(maskings[i]) : -INFINITY);
                largest = fmaxf(largest, scores[i]);
            }
            progress.raise_to(largest);
#pragma unroll
            for (int i = 0; i < batch; ++i) progress.add(scores[i], value_parts[i]);
        }
        return progress;
    }

    /// Gives every team of the warp the progress of all of them.
    __device__ void join_teams(Progress& progress) const {
        progress.raise_to(across_lanes<Largest>(progress.softmax.largest));
        for (int distance = team_lanes; distance < warp_size; distance *= 2) {
            progress.softmax.total += __shfl_xor_sync(0xffffffffU, progress.softmax.total, distance);
#pragma unroll
            for (float& sum : progress.sums) sum += __shfl_xor_sync(0xffffffffU, sum, distance);
        }
    }

    __device__ void operator()() const {
        __shared__ RunningSoftmax softmaxes[warps];
        __shared__ FloatVector sums[warps][warp_size];
        const int span = block_index() % spans.count;
        const Place row = out.place_of_row(block_index() / spans.count);
        const Place query{0, row[2], row[1], row[3]};
        const float sink = span == 0 ? bias.sink(query[2]) : -INFINITY;

        Progress progress = go_through(query, span);
        join_teams(progress);
        if (lane_index() == 0) softmaxes[warp_index()] = progress.softmax;
        sums[warp_index()][lane_index()] = progress.sums;
        __syncthreads();

        const int element = thread_index();
        if (element >= out.shape[0]) return;
        float largest = sink;
        for (const RunningSoftmax& softmax : softmaxes) largest = fmaxf(largest, softmax.largest);
        float total = weight_of(sink, largest);
        float sum = 0;
        for (int warp = 0; warp < warps; ++warp) {
            const float weight = weight_of(softmaxes[warp].largest, largest);
            total = fmaf(weight, softmaxes[warp].total, total);
            sum = fmaf(weight, sums[warp][element / 8][element % 8], sum);
        }
        store(query, span, element, sum, {largest, total});
    }
};

}  // namespace tenon::cuda
