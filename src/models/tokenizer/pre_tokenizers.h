#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::models {

/// A way of cutting text into words that llama.cpp knows by a name, the value of tokenizer.ggml.pre.
struct PreTokenizer {
    std::vector<std::string_view> names;  ///< the first is the one that is written
    std::vector<std::string> patterns;
    bool ignore_merges = false;
    bool add_bos = false;  ///< for files that do not say
};

const std::vector<PreTokenizer>& named_pre_tokenizers();

/// Null for an unknown name.
const PreTokenizer* find_pre_tokenizer(std::string_view name);

/// Whether two lists differ at most in the way they write line ends.
bool same_patterns(const std::vector<std::string>& a, const std::vector<std::string>& b);

// The patterns that steps of tokenizer.json imply.
inline constexpr const char* byte_level_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr const char* digit_pattern = R"(\p{N})";
inline constexpr const char* number_pattern = R"(\p{N}+)";
inline constexpr const char* punctuation_run_pattern = R"([\p{P}$+<=>^~|`]+)";

}  // namespace tenon::models
