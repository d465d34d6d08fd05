#pragma once

#include <numeric>

#include "backends/cuda/module/kernels/eight.cuh"
#include "backends/cuda/module/kernels/softmax.cuh"
#include "ir/fusion.h"

// Flash attention. A block takes a few queries whose heads share their keys and values, and goes through a span of
// the keys with a running softmax. When there are too few queries to fill the GPU, the keys are split into several
// spans, whose results a second kernel merges.
namespace tenon::cuda {

/// A softmax in progress: the largest score so far, and the sum of the weights relative to it.
struct RunningSoftmax {
    float largest;
    float total;
};

/// What the spans leave to be merged, for each row of the output.
struct Spans {
    int count;
    int keys;
    RunningSoftmax* softmaxes = nullptr;
    float* sums = nullptr;
};

struct Attend {
    static constexpr int rows = 8;
    /// Each thread scores one key of a tile.
    static constexpr int threads = 128;
    static constexpr int longest_row = 576;
    /// How many loads of keys or values a thread has under way.
    static constexpr int batch = 4;

    Tensor q;
    Tensor k;
    /// [dv, key, head, sequence], whatever its strides.
    Tensor v;
    /// [dv, head, query, sequence], likewise.
    Tensor out;
    ScoreBias bias;
    float scale;
    float softcap;
    float mask_scale;
    /// Neighbouring heads that have the same keys and the same values.
    int group_heads;
    Spans spans;

    struct Shared {
        Eight queries[rows][longest_row / 8];
        /// The tile's scores, and then their weights; at the end, each thread's sums for one row.
        Eight of_threads[threads];
        RunningSoftmax softmaxes[rows];
        /// What the last tile has made the earlier weights shrink by.
        float corrections[rows];
        const std::byte* masks[rows];
        float slopes[rows];
    };
    static_assert(rows == 8, "a key's weights are an Eight");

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

    /// Of the keys or the values, whose heads and sequences each serve a run of those of `q`.
    __device__ const std::byte* start_of(const Tensor& shared, const Task& task) const {
        return shared.row(
            {0, 0, task.first_head / (q.shape[2] / shared.shape[2]), task.sequence / (q.shape[3] / shared.shape[3])});
    }

    __device__ void begin(const Task& task, Shared& shared) const {
        const int eights = eights_in(q.shape[0]);
        for (int i = thread_index(); i < rows * eights; i += threads) {
            shared.queries[i / eights][i % eights] = load_eight(q, {q.row(query_of(task, i / eights)), i % eights * 8});
        }
        if (const int row = thread_index(); row < rows) {
            const Place query = query_of(task, row);
            const float sink = task.span == 0 ? bias.sink(query[2]) : -INFINITY;
            shared.softmaxes[row] = {sink, weight_of(sink, sink)};
            shared.masks[row] = bias.mask_row(query);
            shared.slopes[row] = bias.slope(query[2]) * mask_scale;
        }
    }

    /// Stores one key's scores, and says whether any query sees it. A key that none sees is not read.
    __device__ bool score(const Task& task, int key, Shared& shared) const {
        Eight scores;
        bool is_seen = false;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            scores[row] = key < k.shape[1] ? shared.slopes[row] * bias.mask_at(shared.masks[row], key) : -INFINITY;
            is_seen |= scores[row] != -INFINITY;
        }
        if (is_seen) {
            const std::byte* const start = start_of(k, task) + key * k.strides[1];
            const int eights = eights_in(k.shape[0]);
            Eight products{};
            for (int first = 0; first < eights; first += batch) {
                const auto parts = load_eights<batch>(k, [&](int i) {
                    return RowPart{start, 8 * std::min(first + i, eights - 1)};
                });
#pragma unroll
                for (int i = 0; i < batch; ++i) {
                    if (first + i >= eights) break;
#pragma unroll
                    for (int row = 0; row < rows; ++row) {
                        products[row] = dot(parts[i], shared.queries[row][first + i], products[row]);
                    }
                }
            }
#pragma unroll
            for (int row = 0; row < rows; ++row) {
                const float product = products[row] * scale;
                if (scores[row] != -INFINITY)
                    scores[row] += softcap != 0 ? softcap * tanhf(product / softcap) : product;
            }
        }
        shared.of_threads[thread_index()] = scores;
        return is_seen;
    }

    /// Turns the tile's scores into weights. Sixteen lanes take each row.
    __device__ static void soften(Shared& shared) {
        constexpr int lanes = threads / rows;
        const int row = thread_index() / lanes;
        const int lane = thread_index() % lanes;
        const RunningSoftmax before = shared.softmaxes[row];
        float largest = before.largest;
        for (int key = lane; key < threads; key += lanes) largest = fmaxf(largest, shared.of_threads[key][row]);
        largest = across_lanes<Largest, lanes>(largest);
        float total = 0;
        for (int key = lane; key < threads; key += lanes) {
            total += shared.of_threads[key][row] = weight_of(shared.of_threads[key][row], largest);
        }
        total = across_lanes<Sum, lanes>(total);
        // Every lane must have read the old state before one replaces it.
        __syncwarp();
        if (lane != 0) return;
        shared.corrections[row] = weight_of(before.largest, largest);
        shared.softmaxes[row] = {largest, fmaf(before.total, shared.corrections[row], total)};
    }

    /// For the values, a thread takes one Eight of every `teams`-th key. Neighbouring threads read neighbouring bytes.
    struct Teams {
        int eights;
        int teams;
        bool keys_are_neighbours;

        __device__ int thread_of(int team, int eight) const {
            return keys_are_neighbours ? eight * teams + team : team * eights + eight;
        }
        __device__ int team() const { return keys_are_neighbours ? thread_index() % teams : thread_index() / eights; }
        __device__ int eight() const { return keys_are_neighbours ? thread_index() / teams : thread_index() % eights; }
    };

    __device__ void add_values(const Task& task, const Teams& teams, int first_key, const Shared& shared,
                               Eight (&sums)[rows]) const {
        if (thread_index() >= teams.eights * teams.teams) return;
#pragma unroll
        for (int row = 0; row < rows; ++row) {
            for (float& sum : sums[row]) sum *= shared.corrections[row];
        }
        const std::byte* const start = start_of(v, task) + first_key * v.strides[1];
        const int element = 8 * teams.eight();
        const int keys = std::min(+threads, v.shape[1] - first_key);
        for (int first = teams.team(); first < keys; first += batch * teams.teams) {
            const auto parts = load_eights<batch>(v, [&](int i) {
                return RowPart{start + std::min(first + i * teams.teams, keys - 1) * v.strides[1], element};
            });
#pragma unroll
            for (int i = 0; i < batch; ++i) {
                if (first + i * teams.teams >= keys) break;
                const Eight weights = shared.of_threads[first + i * teams.teams];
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
        const int64_t slot =
            ((int64_t{query[3]} * q.shape[1] + query[1]) * q.shape[2] + query[2]) * spans.count + task.span;
        for (int i = thread_index(); i < out.shape[0]; i += threads) {
            float sum = 0;
            for (int team = 0; team < teams.teams; ++team)
                sum += shared.of_threads[teams.thread_of(team, i / 8)][i % 8];
            if (spans.count == 1) {
                out.store({i, query[2], query[1], query[3]}, share_of(sum, shared.softmaxes[row].total));
            } else {
                spans.sums[slot * out.shape[0] + i] = sum;
                if (i == 0) spans.softmaxes[slot] = shared.softmaxes[row];
            }
        }
    }

    __device__ void operator()() const {
        __shared__ Shared shared;
        const Task work = task();
        const int eights = eights_in(v.shape[0]);
        const Teams teams{eights, threads / eights, v.strides[1] < v.strides[0]};
        begin(work, shared);
        __syncthreads();

        Eight sums[rows] = {};
        const int end = std::min((work.span + 1) * spans.keys, k.shape[1]);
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

struct MergeSpans {
    Spans spans;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int64_t first = int64_t{index / out.shape[0]} * spans.count;
        const int64_t end = first + spans.count;
        float largest = -INFINITY;
        for (int64_t slot = first; slot < end; ++slot) largest = fmaxf(largest, spans.softmaxes[slot].largest);
        float sum = 0;
        float total = 0;
        for (int64_t slot = first; slot < end; ++slot) {
            const float weight = weight_of(spans.softmaxes[slot].largest, largest);
            sum = fmaf(weight, spans.sums[slot * out.shape[0] + place[0]], sum);
            total = fmaf(weight, spans.softmaxes[slot].total, total);
        }
        out.store(place, share_of(sum, total));
    }
};

inline bool accepts_attention(const Step& step) {
    const std::optional<ir::Attention> form = ir::read_attention(step.ops);
    if (!form) return false;
    const device::View q = step.view(form->queries);
    const device::View k = step.view(form->keys);
    const device::View v = step.view(form->values);
    if (form->mask != ir::none) {
        const device::View mask = step.view(form->mask);
        if (!is_float(mask.type) || mask.shape[0] < k.shape[1]) return false;
    }
    // Blocks that run along the keys cannot be read a value at a time.
    const bool has_readable_values = form->from_products ? is_float(v.type) : is_readable(v.type);
    return is_float(q.type) && is_readable(k.type) && has_readable_values &&
           std::max(q.shape[0], step.out().shape[0]) <= Attend::longest_row && is_countable(step.out());
}

struct AttentionPlan {
    Scratch scratch;
    Attend kernel{};
    int64_t blocks = 0;

    explicit AttentionPlan(const Step& step) : scratch(step) {
        const ir::Attention form = *ir::read_attention(step.ops);
        const device::View v = step.view(form.values);
        kernel.q = step.view(form.queries);
        kernel.k = step.view(form.keys);
        kernel.v = form.from_products ? swap_axes(v, 0, 1) : v;
        kernel.out = form.from_products ? swap_axes(step.out(), 1, 2) : step.out();
        const int heads = kernel.q.shape[2];
        kernel.bias = {step.view(form.mask), step.view(form.sinks), form.parameters.max_bias, heads};
        kernel.scale = form.parameters.scale;
        kernel.softcap = form.parameters.softcap;
        kernel.mask_scale = form.mask_scale;
        kernel.group_heads = std::gcd(heads / kernel.k.shape[2], heads / kernel.v.shape[2]);

        // A few for each multiprocessor of a large GPU. It is a constant so that sums depend on shapes alone.
        constexpr int64_t enough_blocks = 512;
        const int64_t tiles = int64_t{kernel.row_tiles()} * kernel.groups() * kernel.q.shape[3];
        const int keys = kernel.k.shape[1];
        Spans& spans = kernel.spans;
        spans.keys = round_up(divide_up(keys, divide_up(enough_blocks, tiles)), Attend::threads);
        spans.count = divide_up(keys, spans.keys);
        blocks = tiles * spans.count;
        if (spans.count == 1) return;
        spans.softmaxes = scratch.take<RunningSoftmax>(step.out().rows() * spans.count);
        spans.sums = scratch.take<float>(step.out().elements() * spans.count);
    }
};

inline constexpr OpKernel attention_kernel{
    accepts_attention,
    [](const Step& step, const Stream& stream) {
        const AttentionPlan plan(step);
        const Spans& spans = plan.kernel.spans;
        launch(stream, plan.blocks, Attend::threads, plan.kernel);
        if (spans.count > 1) launch_each(stream, step.out().elements(), MergeSpans{spans, plan.kernel.out});
    },
    [](const Step& step) { return AttentionPlan(step).scratch.bytes(); }};

}  // namespace tenon::cuda
