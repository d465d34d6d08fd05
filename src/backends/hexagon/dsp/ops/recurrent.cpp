#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {

bool ssm_conv(const Call& call, const Run& /*run*/, uint32_t item) {
    const Piece piece = call.out->piece(item);
    const Floats y = call.out->row(piece.row);
    for (uint32_t channel = piece.first; channel < piece.first + piece.count; ++channel) {
        const Floats x = call.in[0]->row({channel, piece.row.i2}).from(piece.row.i1);
        const Floats taps = call.in[1]->row({channel});
        float sum = 0;
        for (uint32_t tap = 0; tap < call.in[1]->shape[0]; ++tap) sum = fma(x[tap], taps[tap], sum);
        y[channel] = sum;
    }
    return true;
}

bool gated_delta_net(const Call& call, const Run& /*run*/, uint32_t item) {
    const View& values = *call.in[2];
    const View& gates = *call.in[3];
    const auto [d, heads, tokens, sequences] = values.shape;
    const uint32_t head = item % heads;
    const uint32_t sequence = item / heads;
    auto* const outputs = reinterpret_cast<float*>(call.out->data);
    float* const state = outputs + values.elements() + item * d * d;
    call.in[5]->load({{0, sequence}, head * d * d, d * d}, state);

    const float scale = 1 / sqrt(static_cast<float>(d));
    float q[wire::max_head_size];
    float k[wire::max_head_size];
    float decay[wire::max_head_size];
    for (uint32_t token = 0; token < tokens; ++token) {
        const auto load_shared = [&](const View& input, float* row) {
            const RowIndex index{head % input.shape[1], token, sequence / (values.shape[3] / input.shape[3])};
            input.load({index, 0, input.shape[0]}, row);
        };
        load_shared(*call.in[0], q);
        load_shared(*call.in[1], k);
        const RowIndex index{head, token, sequence};
        const Floats v = values.row(index);
        const float beta = call.in[4]->row(index)[0];
        for (uint32_t i = 0; i < d; ++i) decay[i] = i < gates.shape[0] ? exp(gates.row(index)[i]) : decay[0];

        float* const y = outputs + ((sequence * tokens + token) * heads + head) * d;
        for (uint32_t j = 0; j < d; ++j) {
            float* const row = state + j * d;
            float recalled = 0;
            for (uint32_t i = 0; i < d; ++i) recalled = fma(row[i] *= decay[i], k[i], recalled);
            const float correction = beta * (v[j] - recalled);
            float answer = 0;
            for (uint32_t i = 0; i < d; ++i) answer = fma(row[i] = fma(correction, k[i], row[i]), q[i], answer);
            y[j] = answer * scale;
        }
    }
    return true;
}

}  // namespace tenon::hexagon::dsp
