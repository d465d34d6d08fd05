#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

struct gguf_context;

namespace tenon::models {

using Token = int32_t;
inline constexpr Token no_token = -1;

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

/// Everything that defines a tokenizer, as plain data.
struct Vocabulary {
    TokenizerModel model = TokenizerModel::byte_level_bpe;

    std::vector<std::string> tokens;  ///< by id, in the tokenizer's own spelling
    std::vector<TokenKind> kinds;     ///< by id
    std::vector<float> scores;        ///< by id; SentencePiece only
    std::vector<std::string> merges;  ///< "left right", first merged first; byte-level BPE only

    /// llama.cpp's name for the way byte-level BPE cuts text into words.
    std::string pre_tokenizer = "default";
    /// Whether text is brought to Unicode's composed form (NFC) first.
    bool compose_unicode = false;
    /// SentencePiece only: whether text gets a leading space.
    bool add_space_prefix = false;
    /// SentencePiece only: whether text that follows a special token gets one too.
    bool space_after_special = true;
    /// Added tokens that swallow the white space on their left, and on their right.
    std::vector<Token> strip_left, strip_right;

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

/// Reads the tokenizer of a Hugging Face model folder. `size` is the number of rows of the model's embedding, up to
/// which the vocabulary is filled with unused tokens; 0 takes it from config.json, if that is there.
Vocabulary import_vocabulary(const std::string& folder, size_t size = 0);

/// Reads and checks the tokenizer.* keys. Errors do not name the file.
Vocabulary read_vocabulary(const gguf_context* gguf);

/// Sets the tokenizer.* keys as llama.cpp expects them.
void write_vocabulary(const Vocabulary& vocabulary, gguf_context* gguf);

}  // namespace tenon::models
