#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "models/tokenizer/vocabulary.h"

namespace tenon::models {

// The files that a Hugging Face folder keeps its tokenizer in. Errors do not name the file.

/// What a file gave, before the folder's settings are applied.
struct ImportedVocabulary {
    Vocabulary vocabulary;
    /// Whether the file itself says which tokens go around a text, so that the settings do not.
    bool has_template = false;
};

ImportedVocabulary parse_tokenizer_json(const nlohmann::json& file);

/// The protocol buffer in tokenizer.model.
Vocabulary parse_sentencepiece_model(std::string_view bytes);

/// From an object that maps names to ids.
void set_tokens(const nlohmann::json& ids, Vocabulary& vocabulary);

/// The size that a list of so many more tokens may bring the vocabulary to. Ids that are skipped take memory too, so a
/// few bytes must not be able to ask for millions.
size_t size_limit(const Vocabulary& vocabulary, size_t listed);

/// From an object with `content` and flags, as in the lists of added tokens.
void set_added_token(const nlohmann::json& id, const nlohmann::json& token, size_t limit, Vocabulary& vocabulary);

/// Appends unused tokens up to `size`.
void grow(Vocabulary& vocabulary, size_t size, size_t limit);

/// The value, or null if `object` lacks it or is no object.
const nlohmann::json& member(const nlohmann::json& object, const char* name);

/// A boolean member. Null counts as absent.
bool flag(const nlohmann::json& object, const char* name, bool otherwise);

}  // namespace tenon::models
