#include "models/checkpoint/config_keys.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/quoted.h"

namespace tenon::models {
namespace {

using nlohmann::json;

constexpr std::string_view honoured[] = {"architectures",
                                         "attention_bias",
                                         "full_attention_interval",
                                         "head_dim",
                                         "hidden_act",
                                         "hidden_size",
                                         "intermediate_size",
                                         "layer_types",
                                         "linear_conv_kernel_dim",
                                         "linear_key_head_dim",
                                         "linear_num_key_heads",
                                         "linear_num_value_heads",
                                         "linear_value_head_dim",
                                         "max_position_embeddings",
                                         "max_window_layers",
                                         "mlp_bias",
                                         "model_type",
                                         "num_attention_heads",
                                         "num_hidden_layers",
                                         "num_key_value_heads",
                                         "original_max_position_embeddings",
                                         "partial_rotary_factor",
                                         "quantization_config",
                                         "rms_norm_eps",
                                         "rope_theta",
                                         "sliding_window",
                                         "tie_word_embeddings",
                                         "use_sliding_window",
                                         "vocab_size"};

constexpr std::string_view honoured_for_rope[] = {
    "attention_factor",      "beta_fast",     "beta_slow", "factor",         "high_freq_factor",
    "low_freq_factor",       "mrope_section", "mscale",    "mscale_all_dim", "original_max_position_embeddings",
    "partial_rotary_factor", "rope_theta",    "rope_type", "truncate",       "type"};

constexpr std::string_view harmless[] = {
    // Of training.
    "finetuned", "finetuning_task", "gradient_checkpointing", "id2label", "initializer_range", "label2id", "num_labels",
    "pretraining_tp", "problem_type", "router_aux_loss_coef",
    // Of how `transformers` loads, stores and returns.
    "attn_implementation", "auto_map", "is_decoder", "chunk_size_feed_forward", "dtype", "mamba_ssm_dtype",
    "output_attentions", "output_hidden_states", "return_dict", "tf_legacy_loss", "tokenizer_class", "torch_dtype",
    "torchscript", "cache_implementation", "chat_format", "trust_remote_code", "use_bfloat16", "use_cache",
    // Of sampling, which is the user's to choose.
    "diversity_penalty", "do_sample", "early_stopping", "encoder_no_repeat_ngram_size", "length_penalty", "max_length",
    "min_length", "no_repeat_ngram_size", "num_beam_groups", "num_beams", "num_return_sequences", "output_scores",
    "remove_invalid_values", "repetition_penalty", "return_dict_in_generate", "temperature", "top_k", "top_p",
    "typical_p", "epsilon_cutoff", "eta_cutoff", "frequency_penalty", "max_new_tokens", "max_time", "min_new_tokens",
    "min_p", "presence_penalty", "renormalize_logits", "output_logits", "top_h",
    // Of other programs, and of parts that text does not pass through. For text, all sections of RoPE have one
    // position.
    "is_llama_config", "mrope_interleaved", "mtp_num_hidden_layers", "mtp_use_dedicated_embeddings",
    "transformers.js_config", "unsloth_fixed", "use_mrope", "vision_config"};

/// A switch that is implemented one way only.
using Switch = std::pair<std::string_view, bool>;
constexpr Switch fixed[] = {{"add_cross_attention", false},
                            {"attn_output_gate", true},
                            {"do_lower_case", false},
                            {"fix_mistral_regex", false},
                            {"is_causal", true},
                            {"is_encoder_decoder", false},
                            {"rope_interleaved", false},
                            {"split_special_tokens", false},
                            {"tie_encoder_decoder", false},
                            {"token_healing", false}};

/// With a tokenizer.json, that file says how text is split, and most of these have no say.
constexpr std::string_view known_of_tokenizers[] = {
    "add_prefix_space", "added_tokens_decoder", "additional_special_tokens", "chat_template", "extra_special_tokens",
    "legacy", "model_specific_special_tokens", "pretokenize_regex", "vocab_size",
    // Of batches.
    "max_len", "model_input_names", "model_max_length", "pad_to_multiple_of", "pad_token_type_id", "padding",
    "padding_side", "stride", "trim_offsets", "truncation", "truncation_side", "truncation_strategy",
    // Of loading.
    "backend", "from_slow", "is_local", "local_files_only", "merges_file", "model_type", "name_or_path",
    "processor_class", "special_tokens_map_file", "tokenizer_file", "use_fast", "vocab_file",
    // Of what becomes of the text afterwards, and of chat templates.
    "clean_up_tokenization_spaces", "errors", "response_schema", "response_template", "spaces_between_special_tokens",
    "use_default_system_prompt"};

bool is_harmless(std::string_view key) {
    return key.starts_with('_') || key.ends_with("_token_id") || key.ends_with("_token") || key.ends_with("_version") ||
           key.ends_with("dropout") || std::ranges::count(harmless, key) != 0;
}

void require_known(const json& section, std::span<const std::string_view> known) {
    for (const auto& [key, value] : section.items()) {
        // `empty` also holds for null.
        if (value.empty() || is_harmless(key) || std::ranges::count(known, key) != 0) continue;
        const auto* const only = std::ranges::find(fixed, key, &Switch::first);
        if (only != std::end(fixed)) {
            require(value == only->second, "{} is not {}, and only that is supported", key, only->second);
        } else if (value.is_object() && (key == "rope_scaling" || key == "rope_parameters")) {
            require_known(value, honoured_for_rope);
        } else if (value.is_object() && key == "text_config") {
            require_known(value, honoured);
        } else {
            fail("the key {} is not supported. If it does not change what the model computes, remove it.", Quoted{key});
        }
    }
}

}  // namespace

void require_known_keys(const json& config) {
    require_known(config, honoured);
}

void require_known_generation_keys(const json& settings) {
    require_known(settings, {});
}

void require_known_tokenizer_keys(const json& settings) {
    require_known(settings, known_of_tokenizers);
}

}  // namespace tenon::models
