#pragma once

#include "backends/cuda/module/kernels/attention_spans.cuh"

namespace tenon::cuda {

/// A block takes a few queries whose heads share their keys and values, so that it reads those once for all of them.
struct AttendTiles : AttentionOperands {
    static constexpr int rows = 8;
    /// Each thread scores one key of a tile.
    static constexpr int threads = 128;
    static constexpr int longest_row = 576;
    /// How many loads of keys or values a thread has under way.
    static constexpr int batch = 4;

    /// Neighbouring heads that have the same keys and the same values.
    int group_heads;

    struct Shared {
        FloatVector queries[rows][longest_row / 8];
        /// The tile's scores, and then their weights; at the end, each thread's sums for one row.
        FloatVector of_threads[threads];
        RunningSoftmax softmaxes[rows];
        /// What the last tile has made the earlier weights shrink by.
        float corrections[rows];
        const std::byte* masks[rows];
        float slopes[rows];
    };
    static_assert(rows == 8, "a key's weights are a FloatVector");

    /// What a block works on.
    struct Task {
        int span;
        int first_row;
        int row_count;
        int first_head;
        int sequence;
    };

    constexpr int row_tiles() const { return divide_up(q.shape[1] * group_heads, rows); }
    constexpr int groups() const { return q.shape[2] / group_heads; }

    __device__ Task task() const {
        const int tile = block_index() / spans.count;
        const int first_row = tile % row_tiles() * rows;
        const int group = tile / row_tiles();
        return {block_index() % spans.count, first_row, std::min(+rows, q.shape[1] * group_heads - first_row),
                group % groups() * group_heads, group / groups()};
    }

    /// A row's place in `q`. Rows past the last stand for the last.
    __device__ Place query_of(const Task& task, int row) const {
        const int index = task.first_row + std::min(row, task.row_count - 1);
        return {0, index / group_heads, task.first_head + index % group_heads, task.sequence};
    }

    __device__ void begin(const Task& task, Shared& shared) const {
        const int vectors = vectors_in(q.shape[0]);
        for (int i = thread_index(); i < rows * vectors; i += threads) {
            shared.queries[i / vectors][i % vectors] =
                load_vector(q, {q.row(query_of(task, i / vectors)), i % vectors * 8});
        }
        if (const int row = thread_index(); row < rows) {
            const Place query = query_of(task, row);
            const float sink = task.span == 0 ? bias.sink(query[2]) : -INFINITY;
            shared.softmaxes[row] = {sink, top_weight * weight_of(sink, sink)};
            shared.masks[row] = bias.mask_row(query);
            shared.slopes[row] = bias.slope(query[2]) * mask_scale;
        }
    }

    /// Stores one key's scores, and says whether any query sees it. A key that none sees is not read.
    __device__ bool score(const Task& task, int key, Shared& shared) const {
        FloatVector scores;
        bool is_seen = false;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            scores[row] = key < key_count ? shared.slopes[row] * bias.mask_at(shared.masks[row], key) : -INFINITY;
            is_seen |= scores[row] != -INFINITY;
        }
        if (is_seen) {
            const std::byte* const start =
                start_of(k, task.first_head, task.sequence) + row_of(key, task.sequence) * k.strides[1];
            const int vectors = vectors_in(k.shape[0]);
            FloatVector products{};
            for (int first = 0; first < vectors; first += batch) {
                const auto parts = load_vectors<batch>(k, [&](int i) {
                    return RowPart{start, 8 * std::min(first + i, vectors - 1)};
                });
#pragma unroll
                for (int i = 0; i < batch; ++i) {
                    if (first + i >= vectors) break;
#pragma unroll
                    for (int row = 0; row < rows; ++row) {
                        products[row] = dot(parts[i], shared.queries[row][first + i], products[row]);
                    }
                }
            }
#pragma unroll
            for (int row = 0; row < rows; ++row) scores[row] = score_of(products[row], scores[row]);
        }
        shared.of_threads[thread_index()] = scores;
        return is_seen;
    }

    /// Turns the tile's scores into weights. Sixteen lanes take each row.
    __device__ void soften(Shared& shared) const {
        constexpr int lanes = threads / rows;
        const int row = thread_index() / lanes;
        const int lane = thread_index() % lanes;
        const RunningSoftmax before = shared.softmaxes[row];
        float largest = before.largest;
        for (int key = lane; key < threads; key += lanes) largest = fmaxf(largest, shared.of_threads[key][row]);
        largest = across_lanes<Largest, lanes>(largest);
        float total = 0;
        for (int key = lane; key < threads; key += lanes) {
            total += shared.of_threads[key][row] = top_weight * weight_of(shared.of_threads[key][row], largest);
        }
        total = across_lanes<Sum, lanes>(total);
        // Every lane must have read the old state before one replaces it.
        __syncwarp();
        if (lane != 0) return;
        shared.corrections[row] = weight_of(before.largest, largest);
        shared.softmaxes[row] = {largest, fmaf(before.total, shared.corrections[row], total)};
    }

    /// For the values, a thread takes one FloatVector of every `teams`-th key. Neighbouring threads read neighbouring
    /// bytes.
    struct Teams {
        int vectors;
        int teams;
        bool keys_are_neighbours;

        __device__ int thread_of(int team, int vector) const {
            return keys_are_neighbours ? vector * teams + team : team * vectors + vector;
        }
        __device__ int team() const { return keys_are_neighbours ? thread_index() % teams : thread_index() / vectors; }
        __device__ int vector() const {
            return keys_are_neighbours ? thread_index() / teams : thread_index() % vectors;
        }
    };

    __device__ void add_values(const Task& task, const Teams& teams, int first_key, const Shared& shared,
                               FloatVector (&sums)[rows]) const {
        if (thread_index() >= teams.vectors * teams.teams) return;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            for (float& sum : sums[row]) sum *= shared.corrections[row];
        }
        const std::byte* const start = start_of(v, task.first_head, task.sequence);
        const int element = 8 * teams.vector();
        const int keys = std::min(+threads, key_count - first_key);
        for (int first = teams.team(); first < keys; first += batch * teams.teams) {
            const auto parts = load_vectors<batch>(v, [&](int i) {
                const int key = first_key + std::min(first + i * teams.teams, keys - 1);
                return RowPart{start + row_of(key, task.sequence) * v.strides[1], element};
            });
#pragma unroll
            for (int i = 0; i < batch; ++i) {
                if (first + i * teams.teams >= keys) break;
                const FloatVector weights = shared.of_threads[first + i * teams.teams];
#pragma unroll
                for (int row = 0; row < rows; ++row) {
                    // A masked value may be a NaN.
                    if (weights[row] == 0) continue;
                    for (int j = 0; j < 8; ++j) sums[row][j] = fmaf(weights[row], parts[i][j], sums[row][j]);
                }
            }
        }
    }

    /// Adds up the teams' sums for one row.
    __device__ __noinline__ void finish(Task task, Teams teams, int row, const Shared& shared) const {
        const Place query = query_of(task, row);
        for (int i = thread_index(); i < out.shape[0]; i += threads) {
            float sum = 0;
            for (int team = 0; team < teams.teams; ++team)
                sum += shared.of_threads[teams.thread_of(team, i / 8)][i % 8];
            store(query, task.span, i, sum, shared.softmaxes[row]);
        }
    }

    __device__ void operator()() const {
        __shared__ Shared shared;
        const Task work = task();
        const int vectors = vectors_in(v.shape[0]);
        const Teams teams{vectors, threads / vectors, v.strides[1] < v.strides[0]};
        begin(work, shared);
        __syncthreads();

        FloatVector sums[rows] = {};
        const int end = std::min((work.span + 1) * spans.keys, key_count);
        for (int first_key = work.span * spans.keys; first_key < end; first_key += threads) {
            if (__syncthreads_or(score(work, first_key + thread_index(), shared) ? 1 : 0) == 0) continue;
            soften(shared);
            __syncthreads();
            add_values(work, teams, first_key, shared, sums);
            __syncthreads();
        }
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            if (row >= work.row_count) break;
            shared.of_threads[thread_index()] = sums[row];
            __syncthreads();
            finish(work, teams, row, shared);
            __syncthreads();
        }
    }
};

}  // namespace tenon::cuda
