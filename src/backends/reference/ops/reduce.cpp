#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

void store_scalar(const View& out, double value) {
    RowWriter(out).generate({}, [&](int64_t) { return value; });
}

Items all_rows(const View& view) {
    return {0, view.rows()};
}

void sum_all(const ir::Sum& /*op*/, const Operands& o, Items /*all*/) {
    RowReader in(o.in[0]);
    double total = 0;
    for (const int64_t row : all_rows(o.in[0])) total += sum(in(row_index(o.in[0], row)));
    store_scalar(o.out, total);
}

void sum_rows(const ir::SumRows& /*op*/, const Operands& o, Items rows) {
    map_rows(o, rows, [](auto x, auto y) { y[0] = static_cast<float>(sum(x)); });
}

void mean(const ir::Mean& /*op*/, const Operands& o, Items rows) {
    map_rows(o, rows, [](auto x, auto y) { y[0] = static_cast<float>(sum(x) / x.size()); });
}

void cumsum(const ir::CumSum& /*op*/, const Operands& o, Items rows) {
    map_rows(o, rows, [](auto x, auto y) {
        double total = 0;
        for (size_t i = 0; i < y.size(); ++i) y[i] = static_cast<float>(total += x[i]);
    });
}

bool both_i32(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout&) {
    return inputs.layouts[0]->type == Type::i32 && inputs.layouts[1]->type == Type::i32;
}

void count_equal(const ir::CountEqual& /*op*/, const Operands& o, Items /*all*/) {
    int64_t count = 0;
    for (const int64_t row : all_rows(o.in[0])) {
        const RowIndex index = row_index(o.in[0], row);
        for (int64_t i = 0; i < o.in[0].shape[0]; ++i) {
            if (element<int32_t>(o.in[0], i, index) == element<int32_t>(o.in[1], i, index)) ++count;
        }
    }
    element<int64_t>(o.out, 0) = count;
}

/// Gives the labels of CrossEntropy as rows, in whichever form they are.
class LabelReader {
public:
    LabelReader(const View& labels, int64_t classes) : labels_(labels), classes_(classes), rows_(labels) {}

    std::span<const float> operator()(int64_t row) {
        if (labels_.type != Type::i32) return rows_(row_index(labels_, row));
        one_hot_.assign(classes_, 0);
        if (element<int32_t>(labels_, row) >= 0)
            one_hot_[checked_index(labels_, row, {}, classes_, "cross_entropy_loss: class")] = 1;
        return one_hot_;
    }

private:
    const View& labels_;
    int64_t classes_;
    RowReader rows_;
    std::vector<float> one_hot_;
};

/// The logarithm of the softmax of a row.
class LogChances {
public:
    explicit LogChances(std::span<const float> logits) : logits_(logits) {
        for (const double logit : logits) largest_ = std::max(largest_, logit);
        double total = 0;
        for (const double logit : logits) total += std::exp(logit - largest_);
        log_total_ = std::log(total);
    }

    double operator[](size_t i) const { return logits_[i] - largest_ - log_total_; }

private:
    std::span<const float> logits_;
    // Their sum would lose the second beside a huge first.
    double largest_ = -INFINITY;
    double log_total_;
};

void cross_entropy(const ir::CrossEntropy& /*op*/, const Operands& o, Items /*all*/) {
    RowReader logits(o.in[0]);
    LabelReader labels(o.in[1], o.in[0].shape[0]);
    double loss = 0;
    for (const int64_t row : all_rows(o.in[0])) {
        const auto x = logits(row_index(o.in[0], row));
        const auto label = labels(row);
        const LogChances log_chances(x);
        // A class that a logit of -infinity rules out costs nothing, unless it is the label.
        for (size_t i = 0; i < x.size(); ++i) loss += label[i] != 0 ? -label[i] * log_chances[i] : 0;
    }
    store_scalar(o.out, loss / static_cast<double>(o.in[0].rows()));
}

void cross_entropy_back(const ir::CrossEntropyBack& /*op*/, const Operands& o, Items rows) {
    const double share = RowReader(o.in[0])({})[0] / static_cast<double>(o.out.rows());
    RowReader logits(o.in[1]);
    LabelReader labels(o.in[2], o.out.shape[0]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = logits(index);
        const auto label = labels(row);
        const LogChances log_chances(x);
        const double weight = sum(label);
        out.generate(index, [&](int64_t i) { return (std::exp(log_chances[i]) * weight - label[i]) * share; });
    }
}

void argmax(const ir::ArgMax& /*op*/, const Operands& o, Items rows) {
    RowReader in(o.in[0]);
    for (const int64_t row : rows) {
        const auto x = in({row});
        int32_t best = 0;
        for (int32_t i = 0; i < std::ssize(x); ++i) {
            if (x[i] >= x[best] || std::isnan(x[best])) best = i;
        }
        element<int32_t>(o.out, row) = best;
    }
}

/// Writes as many of each row's sorted indices as the output has room for.
void sort_indices(const Operands& o, Items rows, bool descending) {
    RowReader in(o.in[0]);
    std::vector<int32_t> order(o.in[0].shape[0]);
    const auto kept = order.begin() + o.out.shape[0];
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = in(index);
        const auto before = [&](int32_t a, int32_t b) {
            if (x[a] < x[b]) return !descending;
            if (x[a] > x[b]) return descending;
            return std::isnan(x[a]) == std::isnan(x[b]) ? a < b : std::isnan(x[b]);
        };
        std::iota(order.begin(), order.end(), 0);
        std::nth_element(order.begin(), kept, order.end(), before);
        std::sort(order.begin(), kept, before);
        for (int64_t i = 0; i < o.out.shape[0]; ++i) element<int32_t>(o.out, i, index) = order[i];
    }
}

void argsort(const ir::Argsort& op, const Operands& o, Items rows) {
    sort_indices(o, rows, op.descending);
}

void top_k(const ir::TopK& /*op*/, const Operands& o, Items rows) {
    sort_indices(o, rows, true);
}

}  // namespace

void add_reduce_kernels(KernelTable& table) {
    table.add<sum_all>(one_item);
    table.add<sum_rows>();
    table.add<mean>();
    table.add<cumsum>();
    table.add<count_equal>(one_item, both_i32);
    table.add<cross_entropy>(one_item);
    table.add<cross_entropy_back>();
    table.add<argmax>(input_rows, float_input);
    table.add<argsort>(output_rows, float_input);
    table.add<top_k>(output_rows, float_input);
}

}  // namespace tenon::reference
