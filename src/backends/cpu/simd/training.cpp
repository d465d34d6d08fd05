// The loops of TrainingKernels.

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/row_sum.h"

namespace tenon::cpu::TENON_ISA {
namespace {

F32 sigmoid(F32 x) {
    return times_sigmoid(splat(1.0F), x);
}

/// Of x * sigmoid(u), given u and its slope.
F32 gated_slope(F32 x, F32 u, F32 u_slope) {
    const F32 gate = sigmoid(u);
    return gate * fma(x * (1 - gate), u_slope, splat(1.0F));
}

[[gnu::flatten]] void activate_back(Activation activation, const float* gradient, const float* in, float* out,
                                    int64_t count) {
    const auto each = [&](auto slope) {
        for_parts(count, [&](auto part) { part.store(out, part.load(gradient) * slope(part.load(in))); });
    };
    switch (activation) {
        case Activation::identity: return each([](F32) { return splat(1.0F); });
        case Activation::relu: return each([](F32 x) { return x > 0 ? splat(1.0F) : F32{}; });
        case Activation::sigmoid: return each([](F32 x) { return sigmoid(x) * sigmoid(-x); });
        case Activation::silu: return each([](F32 x) { return gated_slope(x, x, splat(1.0F)); });
        case Activation::gelu_quick: return each([](F32 x) { return gated_slope(x, x * 1.702F, splat(1.702F)); });
        case Activation::gelu_erf:
            // 0.3989423 is 1 / sqrt(2 pi).
            return each([](F32 x) { return fma(x * 0.3989423F, exp2(x * x * (-log2_e / 2)), normal_distribution(x)); });
        case Activation::gelu:
            return each([](F32 x) {
                const F32 cubic = x * x * (gelu_linear * gelu_cubic);
                return gated_slope(x, x * (cubic + gelu_linear), fma(cubic, splat(3.0F), splat(gelu_linear)));
            });
    }
}

[[gnu::flatten]] float sum(const float* x, int64_t count) {
    return sum_over(count, [&](auto part) { return part.load(x); });
}

[[gnu::flatten]] float dot(const float* a, const float* b, int64_t count) {
    return sum_over(count, [&](auto part) { return part.load(a) * part.load(b); });
}

[[gnu::flatten]] void normalize_back(bool centered, float epsilon, const float* gradient, const float* x, float* out,
                                     int64_t count) {
    const auto length = static_cast<float>(count);
    const float mean = centered ? sum(x, count) / length : 0;
    const float mean_gradient = centered ? sum(gradient, count) / length : 0;
    const auto deviation = [&](auto part) { return part.load(x) - mean; };
    const float variance =
        sum_over(count, [&](auto part) { return deviation(part) * deviation(part); }) / length + epsilon;
    const float along =
        sum_over(count, [&](auto part) { return deviation(part) * part.load(gradient); }) / length / variance;
    const float factor = 1 / __builtin_sqrtf(variance);
    for_parts(count, [&](auto part) {
        part.store(out, fma(deviation(part), splat(-along), part.load(gradient) - mean_gradient) * factor);
    });
}

[[gnu::flatten]] void softmax_back(float scale, const float* gradient, const float* y, float* out, int64_t count) {
    const float mean = dot(gradient, y, count);
    for_parts(count, [&](auto part) { part.store(out, (part.load(gradient) - mean) * part.load(y) * scale); });
}

/// Rows of the state do not meet, so each is run forwards, keeping its history, and then backwards.
[[gnu::flatten]] void delta_rule_back(const DeltaRuleBack& back, float* workspace) {
    const DeltaRule& rule = back.forward;
    const int64_t length = rule.length;
    const auto at = [](const TokenRows& rows, int64_t token) { return rows.data + token * rows.stride; };
    const auto short_sum = [&](auto term) {
        F32 total{};
        for_parts(length, [&](auto part) { total += part.within(term(part), 0); });
        return reduce(total, Plus{});
    };
    const auto decay_of = [&](int64_t token) {
        return [&rule, gates = at(rule.gates, token), shared = exp2(splat(*at(rule.gates, token) * log2_e))](
                   auto part) { return rule.gate_per_element ? exp2(part.load(gates) * log2_e) : shared; };
    };
    float* const carried = workspace + (rule.tokens + 1) * length;

    for (int64_t row = 0; row < length; ++row) {
        std::memcpy(workspace, rule.state + row * length, length * sizeof(float));
        for (int64_t token = 0; token < rule.tokens; ++token) {
            float* const before = workspace + token * length;
            const float* const key = at(rule.keys, token);
            const auto decay = decay_of(token);
            const float recalled = short_sum([&](auto part) {
                const F32 decayed = part.load(before) * decay(part);
                part.store(before, decayed);
                return decayed * part.load(key);
            });
            const F32 update = splat(*at(rule.rates, token) * (at(rule.values, token)[row] - recalled));
            for_parts(length,
                      [&](auto part) { part.store(before + length, fma(update, part.load(key), part.load(before))); });
        }

        std::memcpy(carried, back.final_state_gradient + row * length, length * sizeof(float));
        for (int64_t token = rule.tokens - 1; token >= 0; --token) {
            const float* const decayed = workspace + token * length;
            const float* const query = at(rule.queries, token);
            const float* const key = at(rule.keys, token);
            float* const of_query = back.results + token * back.result_stride;
            float* const of_key = of_query + length;
            float* const of_gate = of_query + 3 * length;
            const float rate = *at(rule.rates, token);
            const F32 of_output = splat(at(back.output_gradients, token)[row] * rule.output_scale);
            const float error =
                at(rule.values, token)[row] - short_sum([&](auto part) { return part.load(decayed) * part.load(key); });
            const float of_update = short_sum([&](auto part) {
                const F32 of_state = fma(of_output, part.load(query), part.load(carried));
                part.store(carried, of_state);
                return of_state * part.load(key);
            });
            const F32 update = splat(rate * error);
            const F32 of_recalled = splat(-rate * of_update);
            const auto decay = decay_of(token);
            const float of_shared_gate = short_sum([&](auto part) {
                const F32 state = part.load(decayed);
                const F32 of_state = part.load(carried);
                const F32 of_decayed = fma(of_recalled, part.load(key), of_state);
                part.store(of_query, fma(of_output, fma(update, part.load(key), state), part.load(of_query)));
                part.store(of_key, fma(of_recalled, state, fma(update, of_state, part.load(of_key))));
                part.store(carried, of_decayed * decay(part));
                if (rule.gate_per_element) part.store(of_gate, fma(of_decayed, state, part.load(of_gate)));
                return of_decayed * state;
            });
            of_query[2 * length + row] = rate * of_update;
            if (!rule.gate_per_element) *of_gate += of_shared_gate;
            of_gate[rule.gate_per_element ? length : 1] += of_update * error;
        }
    }
}

[[gnu::flatten]] float largest(const float* x, int64_t count) {
    F32 peak = splat(-infinity);
    for_parts(count, [&](auto part) {
        const F32 values = part.within(part.load(x), -infinity);
        peak = values > peak ? values : peak;
    });
    return reduce(peak, Larger{});
}

[[gnu::flatten]] float sum_of_exponentials(const float* x, float shift, int64_t count) {
    return sum_over(count, [&](auto part) { return exp2((part.load(x) - shift) * log2_e); });
}

[[gnu::flatten]] float labelled_distance(const float* logits, const float* labels, float shift, int64_t count) {
    return sum_over(count, [&](auto part) {
        const F32 label = part.load(labels);
        return label != 0 ? label * (shift - part.load(logits)) : F32{};
    });
}

[[gnu::flatten]] void update_moment(bool squared, float beta, const float* gradient, float* moment, int64_t count) {
    for_parts(count, [&](auto part) {
        const F32 value = part.load(gradient);
        part.store(moment, fma(part.load(moment), splat(beta), (squared ? value * value : value) * (1 - beta)));
    });
}

[[gnu::flatten]] void adamw(float keep, float rate, float correction, float epsilon, const float* first,
                            const float* second, float* weights, int64_t count) {
    for_parts(count, [&](auto part) {
        const F32 spread = square_root(part.load(second) * correction) + epsilon;
        part.store(weights, fma(part.load(weights), splat(keep), part.load(first) * -rate / spread));
    });
}

}  // namespace

TrainingKernels training_kernels() {
    return {activate_back, normalize_back,      softmax_back,      delta_rule_back, sum,
            largest,       sum_of_exponentials, labelled_distance, update_moment,   adamw};
}

}  // namespace tenon::cpu::TENON_ISA
