#include <algorithm>
#include <cmath>

#include "backends/reference/kernel_table.h"
#include "base/error.h"

namespace tenon::reference {
namespace {

// States are rounded to floats after every token, so a sequence gives the same result however it is cut into batches.

int64_t channels_of_sequences(const ir::Operation&, const Operands& o) {
    return o.out.shape[0] * o.out.shape[2];
}

void ssm_conv(const ir::SsmConv& /*op*/, const Operands& o, Items items) {
    RowReader in(o.in[0]);
    RowReader kernel(o.in[1]);
    for (const int64_t item : items) {
        const RowIndex index = row_index(o.in[0], item);
        const auto x = in(index);
        const auto taps = kernel({index.i1});
        for (int64_t token = 0; token < o.out.shape[1]; ++token) {
            element<float>(o.out, index.i1, {token, index.i2}) = static_cast<float>(dot(taps, x.subspan(token)));
        }
    }
}

/// The two parts of a result. A work item is one head of one sequence, numbered with the head fastest.
struct Packed {
    float* data;
    int64_t d;
    int64_t heads;
    /// In each sequence.
    int64_t tokens;
    int64_t sequences;
    /// Elements in one head's state.
    int64_t state_size;

    int64_t items() const { return heads * sequences; }

    std::span<float> output(int64_t item, int64_t token) const {
        return {data + ((item / heads * tokens + token) * heads + item % heads) * d, static_cast<size_t>(d)};
    }

    std::span<float> state(int64_t item, int64_t snapshot = 0) const {
        return {data + items() * tokens * d + (snapshot * items() + item) * state_size,
                static_cast<size_t>(state_size)};
    }
};

bool dense_result(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    return float_result(operation, inputs, output) && output.is_dense();
}

/// For the ops with an input [d, head, token, sequence].
Packed packed_like(const View& x, int64_t state_row, const View& out) {
    return {out.row<float>(0), x.shape[0], x.shape[1], x.shape[2], x.shape[3], x.shape[0] * state_row};
}

template <int input>
int64_t heads_of_sequences(const ir::Operation&, const Operands& o) {
    return o.in[input].shape[1] * o.in[input].shape[3];
}

void ssm_scan(const ir::SsmScan& op, const Operands& o, Items items) {
    const View& states = o.in[0];
    const int64_t n = states.shape[0];
    const Packed out = packed_like(o.in[1], n, o.out);
    RowReader xs(o.in[1]);
    RowReader dts(o.in[2]);
    RowReader as(o.in[3]);
    RowReader bs(o.in[4]);
    RowReader cs(o.in[5]);
    std::vector<float> decay(n);
    for (const int64_t item : items) {
        const int64_t head = item % out.heads;
        const int64_t sequence = item / out.heads;
        const int64_t group = head / (out.heads / o.in[4].shape[1]);
        const int64_t start = checked_index(o.in[6], sequence, {}, states.shape[3], "ssm_scan: state");
        const auto state = out.state(item);
        load_elements(states, (start * out.heads + head) * out.state_size, state);
        const auto a = as({head});

        for (int64_t token = 0; token < out.tokens; ++token) {
            float dt = 0;
            ir::Unary{ir::UnaryFunction::softplus}.apply(dts({token, sequence}).subspan(head, 1), {&dt, 1});
            for (int64_t i = 0; i < n; ++i) decay[i] = i < std::ssize(a) ? std::exp(dt * a[i]) : decay[0];
            const auto x = xs({head, token, sequence});
            const auto b = bs({group, token, sequence});
            const auto c = cs({group, token, sequence});
            const auto y = out.output(item, token);
            for (int64_t j = 0; j < out.d; ++j) {
                const auto row = state.subspan(j * n, n);
                const float intake = dt * x[j];
                for (int64_t i = 0; i < n; ++i) row[i] = row[i] * decay[i] + intake * b[i];
                y[j] = static_cast<float>(dot(row, c));
            }
            const int64_t age = out.tokens - 1 - token;
            if (age > 0 && age < op.snapshots) std::ranges::copy(state, out.state(item, age).begin());
        }
    }
}

template <int state_input>
int64_t heads_of_states(const ir::Operation&, const Operands& o) {
    return o.in[0].shape[1] * o.in[state_input].shape[1];
}

/// Calls `step(index, state, y)` for each token in order, where `index` is its row in the per-token inputs.
template <class Step>
void scan_heads(const Operands& o, const View& states, Items items, Step step) {
    const auto [d, heads, all_tokens, one] = o.in[0].shape;
    const int64_t sequences = states.shape[1];
    const Packed out{o.out.row<float>(0), d, heads, all_tokens / sequences, sequences, d * d};
    for (const int64_t item : items) {
        load_elements(states, item * out.state_size, out.state(item));
        for (int64_t token = 0; token < out.tokens; ++token) {
            step(RowIndex{item % heads, item / heads * out.tokens + token}, out.state(item), out.output(item, token));
        }
    }
}

/// S[i][j] = S[i][j] * decay[i] + k[i] * v[j].
void remember(std::span<float> state, std::span<const float> k, std::span<const float> v,
              std::span<const float> decay) {
    for (size_t i = 0; i < k.size(); ++i) {
        const auto row = state.subspan(i * v.size(), v.size());
        for (size_t j = 0; j < v.size(); ++j) row[j] = row[j] * decay[i] + k[i] * v[j];
    }
}

/// sums[j] = sum over i of q[i] * S[i][j].
void recall(std::span<const float> state, std::span<const float> q, std::vector<double>& sums) {
    sums.assign(q.size(), 0);
    for (size_t i = 0; i < q.size(); ++i) add_scaled(sums, state.subspan(i * q.size()), q[i]);
}

void rwkv_wkv6(const ir::RwkvWkv6& /*op*/, const Operands& o, Items items) {
    RowReader ks(o.in[0]);
    RowReader vs(o.in[1]);
    RowReader rs(o.in[2]);
    RowReader decays(o.in[4]);
    const ir::TensorType& keys = o.in[0];
    const ir::TensorType& bonuses = o.in[3];
    require(bonuses.elements() == keys.shape[0] * keys.shape[1],
            "rwkv_wkv6: the bonus {} must be as large as one token of {}", bonuses, keys);
    std::vector<float> bonus(o.in[0].shape[0]);
    std::vector<double> sums;
    scan_heads(o, o.in[5], items, [&](RowIndex index, std::span<float> state, std::span<float> y) {
        const auto k = ks(index);
        const auto v = vs(index);
        const auto r = rs(index);
        load_elements(o.in[3], index.i1 * std::ssize(bonus), bonus);
        double own_weight = 0;
        for (size_t i = 0; i < k.size(); ++i) own_weight += double{r[i]} * bonus[i] * k[i];
        recall(state, r, sums);
        for (size_t j = 0; j < y.size(); ++j) y[j] = static_cast<float>(sums[j] + own_weight * v[j]);
        remember(state, k, v, decays(index));
    });
}

void gated_linear_attention(const ir::GatedLinearAttention& op, const Operands& o, Items items) {
    RowReader ks(o.in[0]);
    RowReader vs(o.in[1]);
    RowReader qs(o.in[2]);
    RowReader decays(o.in[3]);
    std::vector<double> sums;
    scan_heads(o, o.in[4], items, [&](RowIndex index, std::span<float> state, std::span<float> y) {
        remember(state, ks(index), vs(index), decays(index));
        recall(state, qs(index), sums);
        for (size_t j = 0; j < y.size(); ++j) y[j] = static_cast<float>(sums[j] * op.scale);
    });
}

void rwkv_wkv7(const ir::RwkvWkv7& /*op*/, const Operands& o, Items items) {
    RowReader rs(o.in[0]);
    RowReader decays(o.in[1]);
    RowReader ks(o.in[2]);
    RowReader vs(o.in[3]);
    RowReader as(o.in[4]);
    RowReader bs(o.in[5]);
    scan_heads(o, o.in[6], items, [&](RowIndex index, std::span<float> state, std::span<float> y) {
        const auto decay = decays(index);
        const auto k = ks(index);
        const auto v = vs(index);
        const auto b = bs(index);
        for (size_t i = 0; i < y.size(); ++i) {
            const auto row = state.subspan(i * y.size(), y.size());
            const auto recalled = static_cast<float>(dot(row, as(index)));
            for (size_t j = 0; j < row.size(); ++j) row[j] = row[j] * decay[j] + v[i] * k[j] + recalled * b[j];
            y[i] = static_cast<float>(dot(row, rs(index)));
        }
    });
}

void gated_delta_net(const ir::GatedDeltaNet& op, const Operands& o, Items items) {
    const int64_t d = o.in[2].shape[0];
    const int64_t states_per_sequence = op.state_by_heads ? 1 : o.in[5].shape[1];
    const Packed out = packed_like(o.in[2], d, o.out);
    const double scale = 1 / std::sqrt(static_cast<double>(d));
    RowReader qs(o.in[0]);
    RowReader ks(o.in[1]);
    RowReader vs(o.in[2]);
    RowReader gates(o.in[3]);
    std::vector<float> decay(d);
    for (const int64_t item : items) {
        const int64_t head = item % out.heads;
        const int64_t sequence = item / out.heads;
        const auto state = out.state(item, op.snapshot_of(0));
        load_elements(o.in[5], (sequence * states_per_sequence * out.heads + head) * out.state_size, state);

        for (int64_t token = 0; token < out.tokens; ++token) {
            const auto shared = [&](const View& input) {
                return RowIndex{head % input.shape[1], token, sequence / (out.sequences / input.shape[3])};
            };
            const RowIndex index{head, token, sequence};
            const auto q = qs(shared(o.in[0]));
            const auto k = ks(shared(o.in[1]));
            const auto v = vs(index);
            const auto gate = gates(index);
            const float beta = element<float>(o.in[4], 0, index);
            for (int64_t i = 0; i < d; ++i) decay[i] = i < std::ssize(gate) ? std::exp(gate[i]) : decay[0];

            const auto y = out.output(item, token);
            for (int64_t j = 0; j < d; ++j) {
                const auto row = state.subspan(j * d, d);
                for (int64_t i = 0; i < d; ++i) row[i] *= decay[i];
                const auto correction = static_cast<float>(beta * (v[j] - dot(row, k)));
                for (int64_t i = 0; i < d; ++i) row[i] += correction * k[i];
                y[j] = static_cast<float>(dot(row, q) * scale);
            }
            const int64_t age = out.tokens - 1 - token;
            if (age > 0 && age < op.snapshots) std::ranges::copy(state, out.state(item, op.snapshot_of(age)).begin());
        }
    }
}

int64_t heads_of_result(const ir::Operation&, const Operands& o) {
    return o.out.shape[1] * o.out.shape[3];
}

/// One head's row of an input of GatedDeltaNet for each token.
std::vector<std::vector<float>> rows_by_token(const View& input, int64_t head, int64_t sequence, int64_t sequences) {
    RowReader reader(input);
    std::vector<std::vector<float>> rows;
    for (int64_t token = 0; token < input.shape[2]; ++token) {
        const auto row = reader({head % input.shape[1], token, sequence / (sequences / input.shape[3])});
        rows.emplace_back(row.begin(), row.end());
    }
    return rows;
}

void delta_net_back_of_head(const Operands& o, int64_t head, int64_t sequence) {
    const auto [d, heads, tokens, sequences] = o.in[2].shape;
    const auto input = [&](int index) { return rows_by_token(o.in[index], head, sequence, o.out.shape[3]); };
    const auto q = input(0), k = input(1), v = input(2), gate = input(3), beta = input(4);
    const int64_t gates = o.in[3].shape[0];
    RowReader states(o.in[5]);
    RowReader gradients(o.in[6]);
    std::vector<std::vector<double>> sums(tokens, std::vector<double>(o.out.shape[0]));
    // For each token: a row of the state after its decay, and how far what that recalls is from the value.
    std::vector<std::vector<double>> decayed(tokens);
    std::vector<double> errors(tokens);
    std::vector<float> of_final(d);

    for (int64_t j = 0; j < d; ++j) {
        const auto first = states({j, head, sequence});
        std::vector<double> state(first.begin(), first.end());
        for (int64_t t = 0; t < tokens; ++t) {
            errors[t] = v[t][j];
            for (int64_t i = 0; i < d; ++i) errors[t] -= (state[i] *= std::exp(gate[t][i % gates])) * k[t][i];
            decayed[t] = state;
            add_scaled(state, k[t], beta[t][0] * errors[t]);
        }

        load_elements(o.in[6], o.in[2].elements() + ((sequence * heads + head) * d + j) * d, of_final);
        std::vector<double> of_state(of_final.begin(), of_final.end());
        for (int64_t t = tokens - 1; t >= 0; --t) {
            const double of_output = gradients({sequence * tokens + t})[head * d + j] / std::sqrt(d);
            const double update = beta[t][0] * errors[t];
            add_scaled(of_state, q[t], of_output);
            double of_update = 0;
            for (int64_t i = 0; i < d; ++i) of_update += of_state[i] * k[t][i];
            const double of_error = beta[t][0] * of_update;
            for (int64_t i = 0; i < d; ++i) {
                sums[t][i] += of_output * (decayed[t][i] + update * k[t][i]);
                sums[t][d + i] += update * of_state[i] - of_error * decayed[t][i];
                of_state[i] -= of_error * k[t][i];
                sums[t][3 * d + i % gates] += of_state[i] * decayed[t][i];
                of_state[i] *= std::exp(gate[t][i % gates]);
            }
            sums[t][2 * d + j] = of_error;
            sums[t].back() += of_update * errors[t];
        }
    }
    RowWriter out(o.out);
    for (int64_t t = 0; t < tokens; ++t) out.generate({head, t, sequence}, [&](int64_t i) { return sums[t][i]; });
}

void gated_delta_net_back(const ir::GatedDeltaNetBack& /*op*/, const Operands& o, Items heads) {
    for (const int64_t head : heads) delta_net_back_of_head(o, head % o.out.shape[1], head / o.out.shape[1]);
}

}  // namespace

void add_recurrent_kernels(KernelTable& table) {
    table.add<ssm_conv>(channels_of_sequences);
    table.add<ssm_scan>(heads_of_sequences<1>, dense_result);
    table.add<rwkv_wkv6>(heads_of_states<5>, dense_result);
    table.add<gated_linear_attention>(heads_of_states<4>, dense_result);
    table.add<rwkv_wkv7>(heads_of_states<6>, dense_result);
    table.add<gated_delta_net>(heads_of_sequences<2>, dense_result);
    table.add<gated_delta_net_back>(heads_of_result);
}

}  // namespace tenon::reference
