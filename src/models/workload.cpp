#include "models/workload.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "models/architecture.h"

namespace tenon::models {

Workload workload(const Model& model, int64_t position, int64_t tokens, int64_t batch) {
    const Hyperparameters& sizes = model.hyperparameters();
    Workload work;
    const auto multiply = [&](const ggml_tensor* matrix, int64_t columns) {
        if (matrix == nullptr) return;
        work.bytes += static_cast<double>(ggml_nbytes(matrix) * divide_up(columns, batch));
        (ggml_is_quantized(matrix->type) ? work.int8_multiply_adds : work.f32_multiply_adds) +=
            static_cast<double>(ggml_nelements(matrix) * columns);
    };

    for (int64_t layer = 0; layer < sizes.layers; ++layer) {
        const auto weight = [&](const char* name) { return model.weight(layer_prefix(layer) + name + ".weight"); };
        for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "ssm_alpha", "ssm_beta"}) {
            multiply(weight(name), tokens);
        }
        // After the last layer's attention only the last token is wanted.
        for (const char* name : {"attn_output", "ssm_out", "ffn_gate", "ffn_up", "ffn_down"}) {
            multiply(weight(name), layer + 1 < sizes.layers ? tokens : 1);
        }
        if (sizes.is_recurrent(layer)) {
            // Each token reads the state with its key, updates it, and reads it with its query.
            const int64_t state = sizes.delta_net.state_size();
            work.f32_multiply_adds += static_cast<double>(3 * state * tokens);
            work.bytes += static_cast<double>(state * sizeof(float) * divide_up(tokens, batch));
            continue;
        }
        for (int64_t token = 1; token <= tokens; ++token) {
            const int64_t keys = sizes.slides(layer) ? std::min(position + token, sizes.window) : position + token;
            work.f32_multiply_adds += static_cast<double>(2 * keys * sizes.query_size());
            if (token % batch == 0 || token == tokens)
                work.bytes += static_cast<double>(2 * keys * sizes.kv_size() * sizeof(ggml_fp16_t));
        }
    }
    const ggml_tensor* head = model.weight("output.weight");
    multiply(head != nullptr ? head : model.weight("token_embd.weight"), 1);
    return work;
}

}  // namespace tenon::models
