#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/checkpoint/checkpoint.h"
#include "models/hyperparameters.h"

namespace tenon::models {

class GraphBuilder;

/// A tensor that a model has, or may have.
struct Weight {
    enum Presence { required, optional };

    std::string name;      ///< in GGUF
    std::string hub_name;  ///< in a Hugging Face folder; empty if it is never stored there
    Shape shape;
    Presence presence = required;
    Rewrite rewrite = {};
};

/// Half of a layer, which the graph puts between an RMS norm and a residual sum.
struct Block {
    /// Names are relative to the layer.
    std::vector<Weight> (*weights)(const Hyperparameters& model, int64_t layer);
    ggml_tensor* (*build)(GraphBuilder& graph, ggml_tensor* input);
};

/// A family of models. To add one, write the blocks that it lacks in graph/ and add a row in
/// architecture.cpp.
struct Architecture {
    const char* name;  ///< GGUF's general.architecture
    int rope_mode;
    const Block& mixer;  ///< the half that looks at other tokens
    const Block& feed_forward;
    /// Replaces `mixer` in the recurrent layers of a hybrid model.
    const Block* recurrent_mixer = nullptr;
    const char* feed_forward_norm = "ffn_norm";
    /// For the weights of RMS norms, which some models store less 1.
    Rewrite::Function norm_function = Rewrite::Function::none;
};

const Block& mixer_of(const Hyperparameters& model, int64_t layer);

/// Throws, listing those that are supported.
const Architecture& find_architecture(std::string_view name);

/// Every tensor of a model, in the order in which it is stored and used.
std::vector<Weight> list_weights(const Hyperparameters& model);

/// Throws unless the tensors are exactly those of the model, with the right shapes. `name` picks the naming in use.
void check_weights(const Hyperparameters& model, const std::vector<StoredTensor>& tensors,
                   std::string Weight::*name = &Weight::name);

/// Reads the hyperparameters and checks the weights against them. Errors name `path`.
Hyperparameters check_model(const Checkpoint& checkpoint, const std::string& path);

/// The start of the GGUF names in a layer.
std::string layer_prefix(int64_t layer);

/// The layer that a GGUF name belongs to, if any.
std::optional<int64_t> layer_of(std::string_view name);

/// Whether a tensor lies in one of the model's draft layers.
bool is_draft(const Hyperparameters& model, std::string_view name);

/// Whether the token embedding also serves as the output matrix.
bool has_tied_embeddings(const std::vector<StoredTensor>& tensors);

}  // namespace tenon::models
