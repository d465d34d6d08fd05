#include <algorithm>
#include <cmath>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

/// Divides each line of a square by its sum plus epsilon. A line's elements are `along` apart, and lines `across`.
void normalize_lines(std::span<float> square, int64_t side, int64_t along, int64_t across, float epsilon) {
    for (int64_t line = 0; line < side; ++line) {
        float total = epsilon;
        for (int64_t i = 0; i < side; ++i) total += square[line * across + i * along];
        const float factor = 1 / total;
        for (int64_t i = 0; i < side; ++i) square[line * across + i * along] *= factor;
    }
}

void weights(const ir::HyperConnectionWeights& op, const Operands& o, Items tokens) {
    const int64_t n = o.out.shape[0];
    const float scale = element<float>(o.in[1], 2);
    std::vector<float> square(n * n);
    for (const int64_t token : tokens) {
        for (int64_t i = 0; i < n * n; ++i) {
            square[i] = element<float>(o.in[0], 2 * n + i, {token}) * scale + element<float>(o.in[2], 2 * n + i);
        }
        for (int64_t from = 0; from < n; ++from) {
            const auto logits = std::span(square).subspan(from * n, n);
            const float largest = std::ranges::max(logits);
            for (float& logit : logits) logit = std::exp(logit - largest);
        }
        normalize_lines(square, n, 1, n, 0);
        for (float& weight : square) weight += op.epsilon;
        for (int iteration = 0; iteration < op.iterations; ++iteration) {
            if (iteration > 0) normalize_lines(square, n, 1, n, op.epsilon);
            normalize_lines(square, n, n, 1, op.epsilon);
        }
        store_elements(o.out, token * n * n, square);
    }
}

void read_streams(const ir::HyperConnectionRead& op, const Operands& o, Items tokens) {
    RowReader streams(o.in[0]);
    RowReader gates(o.in[1]);
    RowWriter out(o.out);
    std::vector<double> sums;
    for (const int64_t token : tokens) {
        sums.assign(o.out.shape[0], 0);
        for (int64_t stream = 0; stream < o.in[0].shape[1]; ++stream) {
            const auto x = streams({stream, token});
            if (op.gated) {
                const auto gate = gates({stream, token});
                for (size_t i = 0; i < sums.size(); ++i) sums[i] += x[i] / (1 + std::exp(-double{gate[i]}));
            } else {
                add_scaled(sums, x, element<float>(o.in[1], stream, {token}));
            }
        }
        out.generate({token}, [&](int64_t i) { return sums[i] * op.scale; });
    }
}

void write_streams(const ir::HyperConnectionWrite& /*op*/, const Operands& o, Items rows) {
    RowReader x(o.in[0]);
    RowReader streams(o.in[1]);
    RowWriter out(o.out);
    const View& mixing = o.in[3];
    std::vector<double> sums;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const int64_t to = index.i1;
        const int64_t token = index.i2;
        sums.assign(o.out.shape[0], 0);
        add_scaled(sums, x({token}), element<float>(o.in[2], to, {token}));
        if (!mixing) add_scaled(sums, streams(index), 1);
        for (int64_t from = 0; mixing && from < mixing.shape[1]; ++from) {
            add_scaled(sums, streams({from, token}), element<float>(mixing, to, {from, token}));
        }
        out.generate(index, [&](int64_t i) { return sums[i]; });
    }
}

}  // namespace

void add_hyper_connection_kernels(KernelTable& table) {
    table.add<weights>(output_matrices);
    table.add<read_streams>();
    table.add<write_streams>();
}

}  // namespace tenon::reference
