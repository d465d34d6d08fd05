#pragma once

#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cuda/module/kernels/attention_fragments.cuh"
#include "backends/cuda/module/kernels/attention_row.cuh"
#include "backends/cuda/module/kernels/attention_tiles.cuh"
#include "ir/fusion.h"

// Flash attention, as one op or as products: the choice of a kernel, its spans of keys and their working memory.
namespace tenon::cuda {

inline bool accepts_attention(const Step& step) {
    const std::optional<ir::Attention> form = ir::read_attention(step.ops);
    if (!form) return false;
    const device::View q = step.view(form->queries);
    const device::View k = step.view(form->keys);
    const device::View v = step.view(form->values);
    if (form->mask != ir::none) {
        const device::View mask = step.view(form->mask);
        if (!is_float(mask.type) || mask.shape[0] < form->key_count(step.program)) return false;
    }
    // Blocks that run along the keys cannot be read a value at a time.
    const bool has_readable_values = form->from_products ? is_float(v.type) : is_readable(v.type);
    return is_float(q.type) && is_readable(k.type) && has_readable_values &&
           std::max(q.shape[0], step.out().shape[0]) <= AttendTiles::longest_row && is_countable(step.out());
}

class AttentionPlan {
public:
    explicit AttentionPlan(const Step& step) : scratch_(step) {
        const ir::Attention form = *ir::read_attention(step.ops);
        const device::View v = step.view(form.values);
        tiles_.q = step.view(form.queries);
        tiles_.k = step.view(form.keys);
        tiles_.v = form.from_products ? swap_axes(v, 0, 1) : v;
        tiles_.out = form.from_products ? swap_axes(step.out(), 1, 2) : step.out();
        const int heads = tiles_.q.shape[2];
        tiles_.bias = {step.view(form.mask), step.view(form.sinks), form.parameters.max_bias, heads};
        tiles_.scale = form.parameters.scale;
        tiles_.softcap = form.parameters.softcap;
        tiles_.mask_scale = form.mask_scale;
        tiles_.top_weight = std::ldexp(1.0F, -form.headroom(step.program));
        tiles_.key_count = static_cast<int>(form.key_count(step.program));
        tiles_.key_rows = {step.view(form.key_rows), tiles_.k.shape[1], nullptr, INT32_MIN};
        tiles_.group_heads = std::gcd(heads / tiles_.k.shape[2], heads / tiles_.v.shape[2]);
        rows_ = step.out().rows();
        plan_spans(!form.from_products && AttendRow::suits(step.view(form.keys)) && AttendRow::suits(v));
    }

    int64_t scratch_bytes() const { return scratch_.bytes(); }

    void enqueue(const Stream& stream) {
        tiles_.key_rows.fault = stream.fault;
        const Spans& spans = tiles_.spans;
        // Addresses are not known when working memory is planned, so tiles may have to take the spans meant for rows.
        const bool has_vectors = tiles_.k.has_vectors && tiles_.v.has_vectors;
        const int length = std::max(tiles_.k.shape[0], tiles_.v.shape[0]);
        if (by_rows_ && has_vectors && stream.hardware.has(device::KernelFamily::decode)) {
            const unsigned vectors = vectors_in(length);
            launch(stream, rows_ * spans.count, most_threads,
                   AttendRow{tiles_, static_cast<int>(std::bit_ceil(vectors))});
        } else if (suits_fragments() && has_vectors && length <= 128 &&
                   stream.hardware.has(device::KernelFamily::batch_attention)) {
            length <= 64 ? launch_fragments<64>(stream) : launch_fragments<128>(stream);
        } else {
            launch(stream, tile_count() * spans.count, AttendTiles::threads, tiles_);
        }
        if (spans.count > 1) launch_each(stream, rows_ * tiles_.out.shape[0], MergeSpans{spans, tiles_.out});
    }

private:
    bool suits_fragments() const {
        // With fewer, most of a block would repeat the last query.
        constexpr int least_rows = 32;
        return tiles_.k.type == Type::f16 && tiles_.v.type == Type::f16 &&
               tiles_.q.shape[1] * tiles_.group_heads >= least_rows;
    }

    template <int Length>
    void launch_fragments(const Stream& stream) const {
        const AttendFragments<Length> kernel{tiles_, tiles_.group_heads};
        launch_large(stream, kernel.blocks(), kernel);
    }

    int64_t tile_count() const { return int64_t{tiles_.row_tiles()} * tiles_.groups() * tiles_.q.shape[3]; }

    /// The limits are constants, so that sums depend on shapes alone.
    void plan_spans(bool suits_rows) {
        // Rows read the keys and values anew for each head and query, and so rely on the GPU's cache.
        constexpr int few_queries = 8;
        constexpr int64_t most_bytes_by_rows = 32 << 20;
        // A multiprocessor reads this in about the time that launching a merge takes.
        constexpr int64_t span_bytes = 128 << 10;
        // A few for each multiprocessor of a large GPU.
        constexpr int64_t enough_blocks = 512;

        const int keys = tiles_.key_count;
        const int64_t key_bytes = 2 * (tiles_.k.shape[0] + tiles_.v.shape[0]);
        by_rows_ = suits_rows && tiles_.q.shape[1] <= few_queries && keys <= most_bytes_by_rows / (rows_ * key_bytes);
        Spans& spans = tiles_.spans;
        spans.keys =
            round_up(by_rows_ ? span_bytes / key_bytes : divide_up(keys, divide_up(enough_blocks, tile_count())),
                     AttendTiles::threads);
        spans.count = divide_up(keys, spans.keys);
        if (spans.count == 1) return;
        spans.softmaxes = scratch_.take<RunningSoftmax>(rows_ * spans.count);
        spans.sums = scratch_.take<float>(rows_ * tiles_.out.shape[0] * spans.count);
    }

    Scratch scratch_;
    AttendTiles tiles_{};
    int64_t rows_ = 0;
    bool by_rows_ = false;
};

inline constexpr OpKernel attention_kernel{
    accepts_attention, [](const Step& step, const Stream& stream) { AttentionPlan(step).enqueue(stream); },
    [](const Step& step) { return AttentionPlan(step).scratch_bytes(); }};

}  // namespace tenon::cuda
