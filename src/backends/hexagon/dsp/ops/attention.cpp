#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {
namespace {

/// What the mask adds to the scores of one query.
struct MaskRow {
    MaskRow(const View* all, RowIndex query) : mask(all), row(all != nullptr ? all->repeated(query) : query) {}

    float operator[](uint32_t key) const { return mask != nullptr ? mask->value(row, key) : 0; }

    const View* mask;
    RowIndex row;
};

float sink_of(const View* sinks, uint32_t head) {
    return sinks != nullptr ? sinks->row()[head] : -infinity;
}

/// With everything masked, the result is zeros.
float inverse_of(float total) {
    return total != 0 ? 1 / total : 0;
}

}  // namespace

bool soft_max(const Call& call, const Run& /*run*/, uint32_t item) {
    const RowIndex query = call.out->row_index(item);
    const uint32_t keys = call.out->shape[0];
    const Floats x = call.in[0]->row(query);
    const Floats y = call.out->row(query);
    const MaskRow mask(call.in[1], query);
    const float sink = sink_of(call.in[2], query.i2);

    float largest = sink;
    for (uint32_t key = 0; key < keys; ++key) {
        y[key] = fma(x[key], call.parameters.scores.scale, mask[key]);
        largest = max(largest, y[key]);
    }
    if (largest == -infinity) largest = 0;
    CompensatedSum weights;
    weights.add(exp(sink - largest));
    for (uint32_t key = 0; key < keys; ++key) weights.add(y[key] = exp(y[key] - largest));
    const float factor = inverse_of(weights.total());
    for (uint32_t key = 0; key < keys; ++key) y[key] *= factor;
    return true;
}

bool flash_attention(const Call& call, const Run& /*run*/, uint32_t item) {
    const View& q = *call.in[0];
    const View& k = *call.in[1];
    const View& v = *call.in[2];
    const auto [scale, softcap] = call.parameters.scores;
    const RowIndex result = call.out->row_index(item);
    const auto [head, query, sequence] = result;
    const uint32_t k_head = head / (q.shape[2] / k.shape[2]);
    const uint32_t v_head = head / (q.shape[2] / v.shape[2]);
    const Floats question = q.row({query, head, sequence});
    const MaskRow mask(call.in[3], {query, head, sequence});

    // The sums and their total are kept relative to the largest score so far.
    // Its weight is as ir::Attention::headroom has it.
    const float top_weight = 0x1p-32F * static_cast<float>(1U << __builtin_clz(k.shape[1] | 1));
    float largest = sink_of(call.in[4], head);
    float total = largest == -infinity ? 0 : top_weight;
    float sums[wire::max_head_size];
    float cached[wire::max_head_size];
    for (uint32_t i = 0; i < v.shape[0]; ++i) sums[i] = 0;

    for (uint32_t key = 0; key < k.shape[1]; ++key) {
        const float bias = mask[key];
        if (bias == -infinity) continue;
        k.load({{key, k_head, sequence}, 0, k.shape[0]}, cached);
        float score = 0;
        for (uint32_t i = 0; i < k.shape[0]; ++i) score = fma(question[i], cached[i], score);
        score = bias + (softcap != 0 ? softcap * tanh(score * scale / softcap) : score * scale);
        if (score > largest) {
            const float shrink = exp(largest - score);
            for (uint32_t i = 0; i < v.shape[0]; ++i) sums[i] *= shrink;
            total *= shrink;
            largest = score;
        }
        const float weight = top_weight * exp(score - largest);
        total += weight;
        v.load({{key, v_head, sequence}, 0, v.shape[0]}, cached);
        for (uint32_t i = 0; i < v.shape[0]; ++i) sums[i] = fma(weight, cached[i], sums[i]);
    }
    const Floats y = call.out->row(result);
    const float factor = inverse_of(total);
    for (uint32_t i = 0; i < v.shape[0]; ++i) y[i] = sums[i] * factor;
    return true;
}

bool rope(const Call& call, const Run& /*run*/, uint32_t item) {
    const View& out = *call.out;
    const View& positions = *call.in[1];
    const auto [length, heads, tokens, batches] = out.shape;
    const uint32_t token = item % tokens;
    const uint32_t batch = item / tokens;
    const uint32_t coordinates = positions.shape[0] / tokens;
    const uint32_t pairs = call.in[2]->shape[0];
    const auto [adjacent, magnitude] = call.parameters.pairs;

    for (uint32_t pair = 0; pair < pairs; ++pair) {
        const uint64_t coordinate = call.in[3]->index({}, pair);
        if (coordinate >= coordinates) return false;
        const int32_t position = positions.row<int32_t>()[static_cast<uint32_t>(coordinate) * tokens + token];
        const float factor = call.in[4] != nullptr ? call.in[4]->row()[pair] : 1;
        const Rotation turn = rotation_by(static_cast<float>(position) * call.in[2]->row()[pair] / factor);
        const uint32_t first = adjacent != 0 ? 2 * pair : pair;
        const uint32_t second = first + (adjacent != 0 ? 1 : pairs);
        for (uint32_t head = 0; head < heads; ++head) {
            const Floats x = call.in[0]->row({head, token, batch});
            const Floats y = out.row({head, token, batch});
            const float a = x[first] * magnitude;
            const float b = x[second] * magnitude;
            y[first] = a * turn.cosine - b * turn.sine;
            y[second] = a * turn.sine + b * turn.cosine;
        }
    }
    for (uint32_t head = 0; head < heads; ++head) {
        const RowIndex row{head, token, batch};
        for (uint32_t i = 2 * pairs; i < length; ++i) out.row(row)[i] = call.in[0]->row(row)[i];
    }
    return true;
}

}  // namespace tenon::hexagon::dsp
