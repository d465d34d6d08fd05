#include <algorithm>
#include <cmath>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

/// Turns logits into probabilities, given what `sinks` holds for this head.
void soften(std::span<double> logits, const View& sinks, int64_t head) {
    const double sink = sinks ? element<float>(sinks, head) : -INFINITY;
    double largest = sink;
    for (const double logit : logits) largest = std::max(largest, logit);
    // With everything masked, every term below is exp(-infinity) and the result is zeros.
    if (largest == -INFINITY) largest = 0;
    double total = std::exp(sink - largest);
    for (double& logit : logits) total += logit = std::exp(logit - largest);
    if (total == 0) return;
    for (double& logit : logits) logit /= total;
}

/// What is added to the scores of one query.
class MaskRow {
public:
    MaskRow(const View& mask, float max_bias, int64_t heads)
        : mask_(mask), reader_(mask), max_bias_(max_bias), heads_(heads) {}

    void select(int64_t query, int64_t head, int64_t sequence) {
        if (!mask_) return;
        row_ = reader_(repeated(mask_, {query, head, sequence}));
        slope_ = ir::alibi_slope(max_bias_, head, heads_);
    }

    double operator[](int64_t key) const { return row_.empty() ? 0 : slope_ * row_[key]; }

private:
    const View& mask_;
    RowReader reader_;
    float max_bias_;
    int64_t heads_;
    std::span<const float> row_;
    double slope_ = 1;
};

void soft_max(const ir::SoftMax& op, const Operands& o, Items rows) {
    RowReader in(o.in[0]);
    MaskRow mask(o.in[1], op.max_bias, o.out.shape[2]);
    RowWriter out(o.out);
    std::vector<double> logits(o.out.shape[0]);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = in(index);
        mask.select(index.i1, index.i2, index.i3);
        for (int64_t key = 0; key < std::ssize(logits); ++key) logits[key] = double{x[key]} * op.scale + mask[key];
        soften(logits, o.in[2], index.i2);
        out.generate(index, [&](int64_t key) { return logits[key]; });
    }
}

void flash_attention(const ir::FlashAttention& op, const Operands& o, Items rows) {
    const int64_t heads = o.in[0].shape[2];
    const View& key_rows = o.in[5];
    const int64_t keys = key_rows ? key_rows.shape[0] : o.in[1].shape[1];
    RowReader q(o.in[0]);
    RowReader k(o.in[1]);
    RowReader v(o.in[2]);
    MaskRow mask(o.in[3], op.max_bias, heads);
    RowWriter out(o.out);
    std::vector<double> weights(keys);
    std::vector<double> sums;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto [head, query, sequence] = index;
        const int64_t k_head = head / (heads / o.in[1].shape[2]);
        const int64_t v_head = head / (heads / o.in[2].shape[2]);
        const auto question = q({query, head, sequence});
        mask.select(query, head, sequence);
        const auto row_of = [&](int64_t key, int64_t own_head) {
            if (!key_rows) return RowIndex{key, own_head, index.i3};
            if (element<int32_t>(key_rows, key, {index.i3}) < 0) return RowIndex{0, own_head};
            return RowIndex{checked_index(key_rows, key, {index.i3}, o.in[1].shape[1], "flash_attn_ext: row"),
                            own_head};
        };

        for (int64_t key = 0; key < keys; ++key) {
            weights[key] = mask[key];
            if (weights[key] == -INFINITY) continue;
            const double score = dot(question, k(row_of(key, k_head))) * op.scale;
            weights[key] += op.softcap != 0 ? op.softcap * std::tanh(score / op.softcap) : score;
        }
        soften(weights, o.in[4], head);

        sums.assign(o.out.shape[0], 0);
        for (int64_t key = 0; key < keys; ++key) {
            if (weights[key] != 0) add_scaled(sums, v(row_of(key, v_head)), weights[key]);
        }
        out.generate(index, [&](int64_t i) { return sums[i]; });
    }
}

void flash_attention_back(const ir::FlashAttentionBack& op, const Operands& o, Items matrices) {
    const auto [length, queries, heads, sequences] = o.in[0].shape;
    const int64_t keys = o.in[1].shape[1];
    RowReader q(o.in[0]);
    RowReader k(o.in[1]);
    RowReader v(o.in[2]);
    MaskRow mask(o.in[3], op.max_bias, heads);
    RowReader gradients(o.in[4]);
    RowWriter out(o.out);
    std::vector<double> weights(keys);
    std::vector<double> of_weights(keys);
    std::vector<double> sums;
    const auto add = [&](int64_t row, std::span<const float> x, double factor) {
        add_scaled(std::span(sums).subspan(row * o.out.shape[0], x.size()), x, factor);
    };
    for (const int64_t matrix : matrices) {
        const int64_t head = matrix % heads;
        const int64_t sequence = matrix / heads;
        const auto key_at = [&](int64_t key) { return k({key, head / (o.out.shape[2] / o.in[1].shape[2]), sequence}); };
        const auto value_at = [&](int64_t key) {
            return v({key, head / (o.out.shape[2] / o.in[2].shape[2]), sequence});
        };
        sums.assign(o.out.shape[0] * o.out.shape[1], 0);
        for (int64_t query = 0; query < queries; ++query) {
            const auto question = q({query, head, sequence});
            const auto gradient = gradients({head, query, sequence});
            mask.select(query, head, sequence);
            for (int64_t key = 0; key < keys; ++key)
                weights[key] = mask[key] + (mask[key] != -INFINITY ? dot(question, key_at(key)) * op.scale : 0);
            soften(weights, {}, head);

            double mean = 0;
            for (int64_t key = 0; key < keys; ++key) {
                of_weights[key] = weights[key] != 0 ? dot(gradient, value_at(key)) : 0;
                mean += weights[key] * of_weights[key];
            }
            for (int64_t key = 0; key < keys; ++key) {
                if (weights[key] == 0) continue;
                const double of_score = weights[key] * (of_weights[key] - mean) * op.scale;
                add(query, key_at(key), of_score);
                add(queries + key, question, of_score);
                add(queries + keys + key, gradient, weights[key]);
            }
        }
        for (int64_t row = 0; row < o.out.shape[1]; ++row)
            out.generate({row, head, sequence}, [&](int64_t i) { return sums[row * o.out.shape[0] + i]; });
    }
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
    table.add<soft_max>();
    table.add<flash_attention>();
    table.add<flash_attention_back>(output_matrices);
}

}  // namespace tenon::reference
