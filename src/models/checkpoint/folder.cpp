#include <algorithm>
#include <map>

#include "base/error.h"
#include "models/architecture.h"
#include "models/checkpoint/config.h"
#include "models/checkpoint/safetensors.h"
#include "models/tokenizer/vocabulary.h"

namespace tenon::models {
namespace {

/// Irons out the ways in which folders of the same model differ.
void normalise(std::vector<StoredTensor>& tensors, bool tied_embeddings) {
    // Old versions of transformers saved RoPE's frequencies, which follow from the configuration.
    std::erase_if(tensors, [](const StoredTensor& tensor) { return tensor.name.ends_with("rotary_emb.inv_freq"); });

    constexpr std::string_view text_model = "model.language_model.";
    for (StoredTensor& tensor : tensors) {
        if (tensor.name.starts_with(text_model)) tensor.name.replace(0, text_model.size(), "model.");
        // A convolution of each channel by itself has an axis of one input channel.
        auto& extents = tensor.shape.extents;
        if (tensor.name.ends_with(".conv1d.weight") && extents[1] == 1) std::swap(extents[1], extents[2]);
    }

    const auto find = [&](std::string_view name) { return std::ranges::find(tensors, name, &StoredTensor::name); };
    if (find("embed_tokens.weight") != tensors.end()) {
        for (StoredTensor& tensor : tensors) {
            if (!tensor.name.starts_with("lm_head.") && !tensor.name.starts_with("model."))
                tensor.name.insert(0, "model.");
        }
    }

    const auto head = find("lm_head.weight");
    const auto embedding = find("model.embed_tokens.weight");
    if (head == tensors.end()) {
        require(tied_embeddings, "tensor 'lm_head.weight' is missing, and tie_word_embeddings is not set");
    } else if (tied_embeddings && embedding == tensors.end()) {
        head->name = "model.embed_tokens.weight";
    } else if (tied_embeddings && head->type == embedding->type && std::ranges::equal(head->bytes, embedding->bytes)) {
        tensors.erase(head);
    }
}

void refuse_ignored_biases(const std::vector<StoredTensor>& tensors, const Config& config) {
    for (const StoredTensor& tensor : tensors) {
        const auto is_in_name = [&](const std::string& part) { return tensor.name.find(part) != std::string::npos; };
        const bool is_switched = tensor.name.ends_with("_proj.bias") || tensor.name == "lm_head.bias";
        require(!is_switched || std::ranges::any_of(config.biased, is_in_name),
                "there is a tensor '{}', but by config.json's model_type, attention_bias and mlp_bias the model has no "
                "such bias",
                tensor.name);
    }
}

/// Gives the tensors GGUF's names and order.
std::vector<StoredTensor> translate(const Checkpoint& checkpoint, const Hyperparameters& model) {
    std::map<std::string_view, const StoredTensor*> by_name;
    for (const StoredTensor& tensor : checkpoint.tensors) by_name[tensor.name] = &tensor;

    std::vector<StoredTensor> translated;
    for (const Weight& weight : list_weights(model)) {
        if (weight.name == "rope_freqs.weight" && !checkpoint.rope_factors.empty()) {
            translated.push_back({.name = weight.name,
                                  .shape = weight.shape,
                                  .bytes = std::as_bytes(std::span(checkpoint.rope_factors))});
        } else if (const auto found = by_name.find(weight.hub_name); found != by_name.end()) {
            StoredTensor& tensor = translated.emplace_back(*found->second);
            tensor.name = weight.name;
            tensor.rewrite = weight.rewrite;
        }
    }
    return translated;
}

}  // namespace

Checkpoint open_folder(const std::string& folder) {
    Config config = read_config(folder + "/config.json");
    Checkpoint checkpoint;
    checkpoint.sources = folder_sources(folder);
    checkpoint.rope_factors = std::move(config.rope_factors);
    add_safetensors(checkpoint, folder, config.unused_prefixes);
    try {
        normalise(checkpoint.tensors, config.tied_embeddings);
        check_weights(config.model, checkpoint.tensors, &Weight::hub_name);
        refuse_ignored_biases(checkpoint.tensors, config);
    } catch (const Error& error) {
        fail("{}: {}", folder, error.what());
    }
    checkpoint.tensors = translate(checkpoint, config.model);

    checkpoint.metadata.reset(gguf_init_empty());
    write_hyperparameters(config.model, checkpoint.metadata.get());
    write_vocabulary(import_vocabulary(folder, config.model.vocabulary), checkpoint.metadata.get());
    return checkpoint;
}

}  // namespace tenon::models
