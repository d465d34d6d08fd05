#pragma once

#include <array>
#include <cstdint>
#include <vector>

struct gguf_context;

namespace tenon::models {

struct Architecture;

/// Rotary position embedding.
struct Rope {
    enum class Scaling { none, linear, yarn };

    int64_t dimensions = 0;  ///< how many of a head's elements turn
    float base = 10000;
    Scaling scaling = Scaling::none;
    float factor = 1;
    /// Multiplies queries and keys, on top of YaRN's own `yarn_magnitude(factor)`.
    float magnitude = 1;
    // YaRN only.
    int64_t original_context = 0;
    float beta_fast = 32;
    float beta_slow = 1;
    /// How many pairs follow each coordinate of a position in an image or video. Only written, for other programs:
    /// in text all coordinates are equal.
    std::array<int32_t, 4> sections{};
};

double yarn_magnitude(double factor, double strength = 1);

/// Gated DeltaNet, the recurrent layers of a hybrid model.
struct DeltaNet {
    /// Of every so many layers the last is attention, and the others are recurrent.
    int64_t period = 1;
    int64_t key_heads = 0;
    int64_t value_heads = 0;
    int64_t head_size = 0;
    int64_t taps = 0;  ///< of the convolution

    bool includes(int64_t layer) const { return (layer + 1) % period != 0; }
    int64_t key_size() const { return key_heads * head_size; }
    int64_t value_size() const { return value_heads * head_size; }
    /// Queries, keys and values, which are convolved together.
    int64_t channels() const { return 2 * key_size() + value_size(); }
    int64_t state_size() const { return value_size() * head_size; }
};

struct Hyperparameters {
    const Architecture* architecture = nullptr;
    int64_t layers = 0;
    /// Further layers in a GGUF file that only draft tokens for speculative decoding. They are not run.
    int64_t draft_layers = 0;
    int64_t vocabulary = 0;
    int64_t context = 0;  ///< the length the model was trained for
    int64_t embedding = 0;
    int64_t feed_forward = 0;
    int64_t heads = 0;
    int64_t kv_heads = 0;
    int64_t head_size = 0;
    float norm_epsilon = 0;
    float attention_scale = 0;  ///< 0 for the usual 1 / sqrt(head_size)
    Rope rope;
    /// In the layers that slide, a token sees only this many positions, counting its own. 0 if none does.
    int64_t window = 0;
    std::vector<bool> sliding_layers;  ///< empty if all are alike
    DeltaNet delta_net;

    int64_t query_size() const { return heads * head_size; }
    int64_t kv_size() const { return kv_heads * head_size; }
    bool has_recurrent_layers() const { return delta_net.period > 1; }
    bool is_recurrent(int64_t layer) const { return delta_net.includes(layer); }
    bool slides(int64_t layer) const { return window > 0 && (sliding_layers.empty() || sliding_layers[layer]); }
    /// The longest context, up to the trained one, in which the window hides nothing.
    int64_t unwindowed_context() const;
};

/// Far above any real model. With them no size overflows, and a damaged file can ask for only so much work.
inline constexpr int64_t max_layers = 4096;
inline constexpr int64_t max_width = 1 << 20;

/// Throws if the values do not describe a model that can run.
void validate(const Hyperparameters& model);

/// Reads and validates. Refuses keys that ask for computation which is not implemented. Errors do not name the file.
Hyperparameters read_hyperparameters(const gguf_context* gguf);

/// Sets the keys as llama.cpp expects them.
void write_hyperparameters(const Hyperparameters& model, gguf_context* gguf);

}  // namespace tenon::models
