// FlashAttentionBack. An item is a head. It takes a block of queries at a time, with all the keys that they see.

#include <cmath>
#include <utility>

#include "backends/cpu/ops/rows.h"
#include "backends/cpu/ops/small_product.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

constexpr int64_t block_queries = 64;

/// A thread's copies of one head's operands, as F32 rows that are padded with zeros, and its working rows.
struct Workspace {
    /// With null for `memory`, it only counts `floats`.
    Workspace(const device::Operands& o, const Kernels& kernels, float* memory) {
        const int64_t key_count = o.in[1].shape[1];
        const int64_t row = round_up(o.out.shape[0], SmallProduct::widest_panel);
        // An odd number of cache lines, so that neighbouring rows do not compete for a set.
        const int64_t scores = round_up(key_count, SmallProduct::widest_panel) + 16;
        const auto take = [&](int64_t rows, int64_t stride) {
            const int64_t start = std::exchange(floats, floats + rows * stride);
            return Matrix{memory != nullptr ? memory + start : nullptr, stride};
        };
        panel = take(1, SmallProduct::panel_floats(kernels)).data;
        keys = take(key_count, row);
        values = take(key_count, row);
        queries = take(block_queries, row);
        gradients = take(block_queries, row);
        mask = take(1, scores).data;
        weights = take(block_queries, scores);
        of_scores = take(block_queries, scores);
        transposed = take(key_count, block_queries);
    }

    int64_t floats = 0;
    float* panel;
    Matrix keys;
    Matrix values;
    Matrix queries;
    Matrix gradients;
    float* mask;
    Matrix weights;
    Matrix of_scores;
    Matrix transposed;
};

class Head {
public:
    Head(const ir::FlashAttentionBack& op, const device::Operands& operands, const Kernels& kernels,
         const RowIndex& index, float* memory)
        : op_(op),
          o_(operands),
          kernels_(kernels),
          head_(index.i2),
          sequence_(index.i3),
          work_(operands, kernels, memory),
          product_(kernels, work_.panel),
          out_{o_.out.row<float>(0, head_, sequence_), o_.out.strides[1] / 4} {}

    void run() const {
        for (int64_t row = 0; row < o_.out.shape[1]; ++row) std::fill_n(out_[row], o_.out.shape[0], 0.0F);
        for (const auto& [shared, copy] : {std::pair{o_.in[1], work_.keys}, std::pair{o_.in[2], work_.values}}) {
            const int64_t head = head_ / (o_.out.shape[2] / shared.shape[2]);
            widen(shared, shared.row(0, head, sequence_), shared.strides[1], shared.shape[1], copy);
        }
        const int64_t queries = o_.in[0].shape[1];
        for (int64_t first = 0; first < queries; first += block_queries)
            run_block(first, std::min(block_queries, queries - first));
    }

private:
    void widen(const View& view, const std::byte* first, int64_t stride, int64_t rows, Matrix copy) const {
        const Widen loop = widen_for(kernels_, view.type);
        for (int64_t row = 0; row < rows; ++row) {
            loop(first + row * stride, copy[row], view.shape[0]);
            std::fill(copy[row] + view.shape[0], copy[row + 1], 0.0F);
        }
    }

    const uint16_t* mask_of(int64_t query) const {
        return RowIndex(query, head_, sequence_).in_repeated<uint16_t>(o_.in[3]);
    }

    /// The first key that any of the queries sees, and the one after the last.
    std::pair<int64_t, int64_t> keys_seen(int64_t first_query, int64_t queries) const {
        constexpr uint16_t hidden = 0xfc00;
        const int64_t keys = o_.in[1].shape[1];
        if (!o_.in[3]) return {0, keys};
        int64_t first = keys;
        int64_t end = 0;
        for (int64_t query = first_query; query < first_query + queries; ++query) {
            const uint16_t* const row = mask_of(query);
            first = std::find_if(row, row + first, [](uint16_t bias) { return bias != hidden; }) - row;
            int64_t own_end = keys;
            while (own_end > end && row[own_end - 1] == hidden) --own_end;
            end = own_end;
        }
        return {first, end};
    }

    void run_block(int64_t first_query, int64_t queries) const {
        const auto [first_key, end_key] = keys_seen(first_query, queries);
        const int64_t keys = end_key - first_key;
        if (keys <= 0) return;
        const View& q = o_.in[0];
        const View& gradient = o_.in[4];
        const int64_t key_length = q.shape[0];
        const int64_t value_length = gradient.shape[0];
        widen(q, q.row(first_query, head_, sequence_), q.strides[1], queries, work_.queries);
        widen(gradient, gradient.row(head_, first_query, sequence_), gradient.strides[2], queries, work_.gradients);

        product_.multiply_transposed(work_.queries, work_.keys.from(first_key), work_.weights,
                                     {queries, keys, key_length});
        product_.multiply_transposed(work_.gradients, work_.values.from(first_key), work_.of_scores,
                                     {queries, keys, value_length});
        const float slope = ir::alibi_slope(op_.max_bias, head_, q.shape[2]);
        for (int64_t i = 0; i < queries; ++i) {
            if (o_.in[3]) kernels_.rows.widen(Type::f16)(mask_of(first_query + i) + first_key, work_.mask, keys);
            kernels_.rows.softmax(work_.weights[i], op_.scale, o_.in[3] ? work_.mask : nullptr, slope, -INFINITY,
                                  work_.weights[i], keys);
            kernels_.training.softmax_back(op_.scale, work_.of_scores[i], work_.weights[i], work_.of_scores[i], keys);
        }

        product_.multiply(work_.of_scores, work_.keys.from(first_key), out_.from(first_query),
                          {queries, key_length, keys}, SmallProduct::replaced);
        const auto add_for_keys = [&](Matrix factors, Matrix rows, int64_t length, int64_t first_row) {
            kernels_.rows.transpose(factors.data, factors.stride, work_.transposed.data, block_queries, keys, queries);
            product_.multiply(work_.transposed, rows, out_.from(first_row), {keys, length, queries},
                              SmallProduct::increased);
        };
        add_for_keys(work_.of_scores, work_.queries, key_length, q.shape[1] + first_key);
        add_for_keys(work_.weights, work_.gradients, value_length, q.shape[1] + o_.in[1].shape[1] + first_key);
    }

    const ir::FlashAttentionBack& op_;
    const device::Operands& o_;
    const Kernels& kernels_;
    int64_t head_;
    int64_t sequence_;
    Workspace work_;
    SmallProduct product_;
    Matrix out_;
};

bool accepts(const StepLayout& step) {
    return step.has_float_rows(step.op().output) && std::ranges::all_of(step.op().inputs, [&](ir::TensorId id) {
               return id == ir::none || (step.layout(id).has_dense_rows() && holds_floats(step.layout(id).type));
           });
}

void add_attention_back(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::FlashAttentionBack>();
    const device::Operands o = device::operands_of(step.program, step.op(), step.addresses);
    const ir::Shape heads{o.in[0].shape[1] * o.in[1].shape[1], 1, o.out.shape[2], o.out.shape[3]};
    phases.push_back(each_row(heads, o.out.shape[0], row_bytes(Type::f32, Workspace(o, step.kernels, nullptr).floats),
                              [=, kernels = &step.kernels](const RowIndex& index, Worker& worker) {
                                  Head(op, o, *kernels, index, worker.floats()).run();
                              }));
}

}  // namespace

const OpKernel attention_back_kernel{accepts, add_attention_back};

}  // namespace tenon::cpu
