#include "gpu/random_model.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

#include "ggml-cpp.h"
#include "tenon.h"
#include "types/blocks.h"

namespace tenon::testing {
namespace {

void add_vocabulary(gguf_context* file, uint32_t size) {
    enum Kind : int32_t { normal = 1, unknown = 2, control = 3, byte = 6 };
    std::vector<std::string> tokens{"<unk>", "<s>", "</s>"};
    std::vector<Kind> kinds{unknown, control, control};
    constexpr std::string_view digits = "0123456789ABCDEF";
    for (int value = 0; value < 256; ++value)
        tokens.push_back({'<', '0', 'x', digits[value / 16], digits[value % 16], '>'});
    kinds.resize(tokens.size(), byte);
    while (tokens.size() < size) tokens.push_back("\u2581w" + std::to_string(tokens.size()));
    kinds.resize(size, normal);

    std::vector<const char*> texts(size);
    std::ranges::transform(tokens, texts.begin(), &std::string::c_str);
    gguf_set_val_str(file, "tokenizer.ggml.model", "llama");
    gguf_set_arr_str(file, "tokenizer.ggml.tokens", texts.data(), size);
    gguf_set_arr_data(file, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, std::vector<float>(size).data(), size);
    gguf_set_arr_data(file, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, kinds.data(), size);
}

void add_keys(gguf_context* file, const LlamaShape& shape) {
    gguf_set_val_str(file, "general.architecture", "llama");
    gguf_set_val_u32(file, "llama.block_count", shape.layers);
    gguf_set_val_u32(file, "llama.context_length", 131072);
    gguf_set_val_u32(file, "llama.embedding_length", shape.width);
    gguf_set_val_u32(file, "llama.feed_forward_length", shape.feed_forward);
    gguf_set_val_u32(file, "llama.attention.head_count", shape.heads);
    gguf_set_val_u32(file, "llama.attention.head_count_kv", shape.kv_heads);
    gguf_set_val_f32(file, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    add_vocabulary(file, shape.vocabulary);
}

/// So that it keeps the variance of what it multiplies.
void randomise(ggml_tensor& matrix, std::mt19937_64& random) {
    // Like any quantiser, leave out -128. The rest have a deviation of 74.
    const F16Bits scale = ggml_fp32_to_fp16(1 / (74 * std::sqrt(static_cast<float>(matrix.ne[0]))));
    for (BlockQ8_0& block : std::span(static_cast<BlockQ8_0*>(matrix.data), ggml_nbytes(&matrix) / sizeof(BlockQ8_0))) {
        block.scale = scale;
        uint64_t bits = 0;
        for (int i = 0; i < BlockQ8_0::elements; ++i) {
            bits = i % 8 == 0 ? random() : bits >> 8;
            block.codes[i] = static_cast<int8_t>((bits & 255) == 128 ? 0 : bits);
        }
    }
}

}  // namespace

void write_random_model(const std::string& path, const LlamaShape& shape) {
    const gguf_context_ptr file(gguf_init_empty());
    add_keys(file.get(), shape);

    const ggml_context_ptr context(ggml_init({ggml_tensor_overhead() * (2 + 9 * size_t{shape.layers}), nullptr, true}));
    const auto add = [&](const std::string& name, int64_t length, int64_t rows = 1) {
        const ggml_type type = rows == 1 ? GGML_TYPE_F32 : GGML_TYPE_Q8_0;
        ggml_set_name(ggml_new_tensor_2d(context.get(), type, length, rows), (name + ".weight").c_str());
    };
    const int64_t width = shape.width;
    add("token_embd", width, shape.vocabulary);
    add("output_norm", width);
    for (uint32_t layer = 0; layer < shape.layers; ++layer) {
        const std::string prefix = "blk." + std::to_string(layer) + '.';
        for (const char* name : {"attn_norm", "ffn_norm"}) add(prefix + name, width);
        for (const char* name : {"attn_q", "attn_output"}) add(prefix + name, width, width);
        for (const char* name : {"attn_k", "attn_v"}) add(prefix + name, width, width / shape.heads * shape.kv_heads);
        for (const char* name : {"ffn_gate", "ffn_up"}) add(prefix + name, width, shape.feed_forward);
        add(prefix + "ffn_down", shape.feed_forward, width);
    }
    const ggml_backend_buffer_ptr memory(
        ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_cpu_buffer_type()));
    if (!memory) throw std::runtime_error(tenon_last_error());

    std::mt19937_64 random(shape.layers);
    for (ggml_tensor* tensor = ggml_get_first_tensor(context.get()); tensor != nullptr;
         tensor = ggml_get_next_tensor(context.get(), tensor)) {
        if (tensor->type == GGML_TYPE_F32) {
            std::fill_n(static_cast<float*>(tensor->data), width, 1.0F);
        } else {
            randomise(*tensor, random);
        }
        gguf_add_tensor(file.get(), tensor);
    }
    if (!gguf_write_to_file(file.get(), path.c_str(), false)) throw std::runtime_error(tenon_last_error());
}

}  // namespace tenon::testing
