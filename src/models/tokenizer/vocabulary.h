#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

struct gguf_context;

namespace tenon::models {

using Token = int32_t;
inline constexpr Token no_token = -1;
inline constexpr size_t max_vocabulary_size = size_t{1} << 24;
inline constexpr size_t max_token_bytes = size_t{1} << 16;

/// The values are those of GGUF's tokenizer.ggml.token_type.
enum class TokenKind : int32_t {
    normal = 1,
    unknown = 2,
    control = 3,       ///< matched in the text only when special tokens are parsed
    user_defined = 4,  ///< always matched in the text, before any other splitting
    unused = 5,
    byte = 6,  ///< SentencePiece's <0xNN>
};

enum class TokenizerModel { byte_level_bpe, sentencepiece };

/// Which stretches of text, between added tokens, get a leading space. The values are stored in files.
enum class SpacePrefix : uint32_t {
    none = 0,
    always = 1,
    where_missing = 2,
    where_missing_at_start = 3,  ///< only the stretch that opens the text
};

/// What becomes of characters that have no token and no byte tokens. The values are stored in files.
enum class Unspellable : uint32_t { dropped = 0, unknown_each = 1, unknown_per_run = 2 };

/// Bits that change how an added token is found in the text. The values are stored in files.
namespace matching {
inline constexpr uint32_t strip_left = 1;   ///< swallows the white space before it
inline constexpr uint32_t strip_right = 2;  ///< swallows the white space after it
inline constexpr uint32_t whole_word = 4;   ///< not next to a letter or digit
inline constexpr uint32_t late = 8;         ///< looked for after the text is normalised
inline constexpr uint32_t normalized = 16;  ///< its own spelling is normalised too
}  // namespace matching

/// Everything that defines a tokenizer, as plain data.
struct Vocabulary {
    TokenizerModel model = TokenizerModel::byte_level_bpe;

    std::vector<std::string> tokens;  ///< by id, in the tokenizer's own spelling
    std::vector<TokenKind> kinds;     ///< by id
    std::vector<float> scores;        ///< by id; SentencePiece only
    /// "left right", first merged first. SentencePiece merges by score when there are none.
    std::vector<std::string> merges;
    std::map<Token, uint32_t> matching;

    /// Whether text is brought to Unicode's composed form (NFC) first.
    bool compose_unicode = false;
    SpacePrefix space_prefix = SpacePrefix::none;
    /// Regular expressions that cut the text into words, each cutting the pieces left by the one before.
    std::vector<std::string> word_patterns;
    /// Whether a word that is itself a token is taken whole, even if the merges would not reach it.
    bool ignore_merges = false;
    Unspellable unspellable = Unspellable::dropped;

    Token bos = no_token;
    Token eos = no_token;
    Token unknown = no_token;
    Token padding = no_token;
    std::vector<Token> other_ends;  ///< tokens besides `eos` that end a generation
    bool add_bos = false;
    bool add_eos = false;

    /// Jinja sources by name. The usual one is "default".
    std::map<std::string, std::string> chat_templates;
};

/// Throws unless the tables agree in size and every id is in range.
void check_vocabulary(const Vocabulary& vocabulary);

/// Whether a control token of this name ends a generation even where no file lists it, as it does in llama.cpp.
bool is_customary_end(std::string_view name);

/// Reads the tokenizer of a Hugging Face model folder. `size` is the number of rows of the model's embedding, up to
/// which the vocabulary is filled with unused tokens; 0 takes it from config.json, if that is there.
Vocabulary import_vocabulary(const std::string& folder, size_t size = 0);

/// Reads and checks the tokenizer.* keys. Errors do not name the file.
Vocabulary read_vocabulary(const gguf_context* gguf);

/// Sets the tokenizer.* keys as llama.cpp expects them. What those cannot say goes under tokenizer.tenon.*.
void write_vocabulary(const Vocabulary& vocabulary, gguf_context* gguf);

}  // namespace tenon::models
