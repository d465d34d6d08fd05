// Attention, as one op or as fused products: which queries are taken together, and how the keys are divided.

#include <cmath>
#include <utility>

#include "backends/cpu/key_spans.h"
#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "ir/fusion.h"

namespace tenon::cpu {
namespace {

/// Scores may pass their reference by this much, so that it seldom has to rise. The weights then reach 2^32, which is
/// too much only for values beyond 10^20.
constexpr float usual_slack = 22;

/// How the work is cut into items, which does not change its bits.
struct Split {
    Split(const StepLayout& step, const ir::Attention& form) {
        const ir::Shape& q = step.layout(form.queries).shape;
        const ir::Shape& k = step.layout(form.keys).shape;
        const int64_t heads_per_key = q[2] / k[2];
        const bool mask_per_head = form.mask != ir::none && step.layout(form.mask).shape[2] > 1;
        sharing = k[2] == step.layout(form.values).shape[2] ? heads_per_key : 1;
        value_length = step.layout(form.output).shape[0];
        keys = form.key_count(step.program);

        // A tile has a query in each vector element, so it needs enough of them to fill a vector.
        const int tile_queries = step.kernels.attention.tile_queries;
        tiled = q[1] >= 4 && 3 * sharing * q[1] >= tile_queries;
        block_queries = tiled ? tile_queries : 1;
        if (!tiled && !mask_per_head) {
            for (block_queries = std::min<int64_t>(sharing, max_group / 2); sharing % block_queries != 0;)
                --block_queries;
        }
        blocks = divide_up(sharing * q[1], block_queries);
        units = blocks * (q[2] / sharing) * q[3];

        families = q[2] / sharing;
        const auto has_adjacent_heads = [&](const ir::Layout& rows) {
            return rows.shape[2] == families && rows.strides[2] == row_bytes(rows.type, rows.shape[0]);
        };
        const bool may_join = !tiled && !mask_per_head && !form.from_products && block_queries == sharing &&
                              has_adjacent_heads(step.layout(form.keys)) &&
                              has_adjacent_heads(step.layout(form.values));
        most_joined = may_join ? std::min(families, max_group / round_up<int64_t>(sharing, 4)) : 1;

        for (key_spans = 1; span_start(key_spans) < keys;) ++key_spans;
        // With few queries, the keys are what there is to share among threads, if their partial results stay small.
        constexpr int64_t enough_units = 64;
        constexpr int64_t most_partials = 8192;
        // A full batch has more, even with four heads, and so takes no more memory where tiles are wide.
        constexpr int64_t most_queries = 1024;
        const int64_t queries = q[1] * q[2] * q[3];
        spans = units < enough_units && queries <= most_queries && queries * key_spans <= most_partials ? key_spans : 1;
        partial_floats = round_up(value_length + 2, 16);
        scratch_bytes = spans > 1 ? row_bytes(Type::f32, queries * spans * partial_floats) : 0;
    }

    /// How many neighbouring families an item takes: as many as leave each thread a few items.
    int64_t joined(int threads) const {
        int64_t count = most_joined;
        while (count > 1 && (families % count != 0 || units * spans / count < 3 * int64_t{threads})) --count;
        return count;
    }

    int64_t value_length;
    int64_t keys;
    /// A family is the query heads with the same keys and values. Their queries are numbered head first, then token.
    int64_t sharing;
    int64_t families;
    int64_t most_joined;
    bool tiled;
    /// A unit is a block of such queries.
    int64_t block_queries;
    int64_t blocks;
    int64_t units;
    /// The most that a query can have.
    int64_t key_spans;
    /// Items in a unit: one for each span, or one for all.
    int64_t spans;
    /// With several, each leaves its weighted values, reference and sum for each query in scratch memory.
    int64_t partial_floats;
    int64_t scratch_bytes;
};

class AttentionStep {
public:
    AttentionStep(const BoundStep& step, const ir::Attention& form)
        : split(step, form),
          form_(form),
          kernels_(step.kernels),
          q_(step.view(form.queries)),
          k_(step.view(form.keys)),
          v_(step.view(form.values)),
          mask_(step.view(form.mask)),
          key_rows_(step.view(form.key_rows)),
          sinks_(reinterpret_cast<const float*>(step.view(form.sinks).data)),
          out_(step.view(form.output)),
          partials_(reinterpret_cast<float*>(step.scratch())) {
        // From here on, the result's rows go head by head within a token.
        if (form.from_products) {
            std::swap(out_.shape[1], out_.shape[2]);
            std::swap(out_.strides[1], out_.strides[2]);
        }
    }

    // Few queries: items go head by head within a span, because the heads of a key are neighbours in memory.
    // Tiles: they go block by block within a head, which keeps that head's keys in cache.
    void attend(int64_t item, int64_t joined, Worker& worker) const {
        const int64_t sets = split.families / joined;
        const int64_t block = item % split.blocks;
        const int64_t first_head = item / split.blocks % sets * joined * split.sharing;
        const int64_t span = item / split.blocks / sets % split.spans;
        const int64_t sequence = item / split.blocks / sets / split.spans;

        // Joined families are numbered like one large one.
        const ir::Shape numbering{0, joined * split.sharing, q_.shape[1], 1};
        const int64_t first_query = block * joined * split.block_queries;
        const auto count =
            static_cast<int>(std::min(joined * split.block_queries, numbering[1] * numbering[2] - first_query));
        std::array<Query, max_tile_queries> queries;
        std::array<int32_t, max_tile_queries> heads;
        RowIndex row(numbering, first_query);
        for (int i = 0; i < count; ++i, row.advance(numbering)) {
            heads[i] = static_cast<int32_t>(first_head + row.i1);
            queries[i] = query_at(heads[i], row.i2, sequence, span);
        }

        Attention attention = attention_at(first_head, sequence, span, split.spans == 1 ? split.key_spans : span + 1);
        attention.heads = static_cast<int>(joined);
        const AttentionKernels& kernels = kernels_.attention;
        if (key_rows_) {
            const int32_t largest = kernels.largest_row(attention.key_rows, split.keys);
            require(largest < k_.shape[1], "flash_attn_ext: there is no row {} among {}", largest, k_.shape[1]);
        }
        const bool finite = (split.tiled ? kernels.attend_tile : kernels.attend_group)(attention, queries.data(), count,
                                                                                       worker.workspace);
        for (int i = 0; i < count; ++i) {
            Query& query = queries[i];
            if (!finite && split.tiled) kernels.attend_group(attention, &query, 1, worker.workspace);
            if (split.spans == 1) {
                const int headroom = finite ? 0 : redo_if_not_finite(query, heads[i], sequence, worker);
                normalize(query, heads[i], headroom);
            } else {
                query.weighted[split.value_length] = query.reference;
                query.weighted[split.value_length + 1] = query.sum;
            }
        }
    }

    /// Joins the spans of one row of the result.
    void merge(int64_t row, Worker& worker) const {
        const int64_t length = split.value_length;
        const RowIndex index(out_.shape, row);
        Query query = query_at(index.i1, index.i2, index.i3, 0);
        float* partial = std::exchange(query.weighted, index.in(out_));
        std::copy_n(partial, length, query.weighted);
        query.reference = partial[length];
        query.sum = partial[length + 1];
        for (int64_t span = 1; span < split.spans; ++span) {
            partial += split.partial_floats;
            kernels_.attention.join_span(query, {nullptr, nullptr, 0, partial, partial[length], partial[length + 1]},
                                         length);
        }
        normalize(query, index.i1, redo_if_not_finite(query, index.i1, index.i3, worker));
    }

    const Split split;

private:
    Query query_at(int64_t head, int64_t token, int64_t sequence, int64_t span) const {
        Query query{q_.row<float>(token, head, sequence),   nullptr, form_.mask_scale,
                    out_.row<float>(head, token, sequence), 0,       0};
        if (mask_) query.mask = RowIndex(token, head, sequence).in_repeated<std::byte>(mask_);
        if (const float max_bias = form_.parameters.max_bias; max_bias > 0)
            query.slope = ir::alibi_slope(max_bias, head, q_.shape[2]);
        if (split.spans > 1) {
            const int64_t row = (sequence * q_.shape[1] + token) * q_.shape[2] + head;
            query.weighted = partials_ + (row * split.spans + span) * split.partial_floats;
        }
        return query;
    }

    HeadRows head_of(const View& rows, int64_t query_head, int64_t sequence) const {
        return {rows.row(0, query_head / (q_.shape[2] / rows.shape[2]), sequence / (q_.shape[3] / rows.shape[3])),
                rows.strides[1],
                rows.shape[0],
                row_bytes(rows.type, rows.shape[0]),
                rows.type,
                widen_for(kernels_, rows.type)};
    }

    Attention attention_at(int64_t head, int64_t sequence, int64_t first_span, int64_t end_span) const {
        return {head_of(k_, head, sequence),
                head_of(v_, head, sequence),
                split.keys,
                first_span,
                end_span,
                form_.parameters.scale,
                form_.parameters.softcap,
                split.value_length,
                form_.from_products,
                mask_.type,
                key_rows_ ? key_rows_.row<int32_t>(sequence) : nullptr,
                usual_slack,
                0};
    }

    /// Huge values overflow under the usual weights. Returns the headroom of the query's weights.
    int redo_if_not_finite(Query& query, int64_t head, int64_t sequence, Worker& worker) const {
        const std::span weighted(query.weighted, split.value_length);
        if (std::ranges::all_of(weighted, [](float value) { return std::isfinite(value); })) return 0;
        Attention careful = attention_at(head, sequence, 0, split.key_spans);
        careful.slack = 0;
        careful.headroom = full_headroom;
        kernels_.attention.attend_group(careful, &query, 1, worker.workspace);
        return full_headroom;
    }

    void normalize(const Query& query, int64_t head, int headroom) const {
        if (query.sum == 0) return;
        const float sink = sinks_ != nullptr ? std::ldexp(std::exp(sinks_[head] - query.reference), -headroom) : 0;
        kernels_.rows.scale(query.weighted, 1 / (query.sum + sink), 0, query.weighted, split.value_length);
    }

    /// ir::Attention::headroom for any number of keys.
    static constexpr int full_headroom = 31;

    ir::Attention form_;
    const Kernels& kernels_;
    View q_;
    View k_;
    View v_;
    View mask_;
    View key_rows_;
    const float* sinks_;
    View out_;
    float* partials_;
};

class AttendPhase final : public Phase {
public:
    AttendPhase(std::shared_ptr<const AttentionStep> step, int64_t item_cost, int64_t workspace_bytes)
        : Phase(step->split.units * step->split.spans, item_cost, workspace_bytes), step_(std::move(step)) {}

    int64_t items(int threads) const override { return Phase::items(threads) / step_->split.joined(threads); }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        const int64_t joined = step_->split.joined(worker.threads);
        for (int64_t item = first; item < end; ++item) step_->attend(item, joined, worker);
    }

private:
    std::shared_ptr<const AttentionStep> step_;
};

ir::Attention form_of(const StepLayout& step) {
    return ir::read_attention(step.ops).value();
}

bool accepts(const StepLayout& step) {
    const ir::Attention form = form_of(step);
    const auto is_cache = [](const ir::Layout& rows) { return rows.has_dense_rows() && holds_floats(rows.type); };
    const ir::Layout& keys = step.layout(form.keys);
    const ir::Layout& values = step.layout(form.values);
    if (form.mask != ir::none) {
        const ir::Layout& mask = step.layout(form.mask);
        if (!mask.has_dense_rows() || mask.shape[0] < form.key_count(step.program) ||
            (mask.type != Type::f16 && mask.type != Type::f32))
            return false;
    }
    if (form.key_rows != ir::none && !step.layout(form.key_rows).has_dense_rows()) return false;
    return form.key_count(step.program) <= INT32_MAX && step.has_float_rows(form.queries) && is_cache(keys) &&
           is_cache(values) && !(form.from_products && info(values.type).quantized) &&
           step.has_float_rows(form.sinks) && step.has_float_rows(form.output);
}

void add_attention(const BoundStep& step, Phases& phases) {
    const ir::Attention form = form_of(step);
    const auto shared = std::make_shared<const AttentionStep>(step, form);
    const Split& split = shared->split;
    const ir::Shape& k = step.layout(form.keys).shape;
    const int64_t value_length = split.value_length;
    const int64_t item_cost = split.keys / split.spans * (k[0] + value_length) * (1 + split.block_queries) / 2;
    const int64_t workspace_bytes = step.kernels.attention.workspace_bytes(k[0], value_length);
    phases.push_back(std::make_unique<AttendPhase>(shared, item_cost, workspace_bytes));
    if (split.spans == 1) return;
    phases.push_back(each_item(step.layout(form.output).rows(), 8 * split.spans * value_length, workspace_bytes,
                               [shared](int64_t row, Worker& worker) { shared->merge(row, worker); }));
}

}  // namespace

const OpKernel attention_kernel{accepts, add_attention,
                                [](const StepLayout& step) { return Split(step, form_of(step)).scratch_bytes; }};

}  // namespace tenon::cpu
