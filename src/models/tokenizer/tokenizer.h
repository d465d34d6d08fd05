#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

namespace tenon::models {

struct EncodeOptions {
    /// Add the BOS and EOS tokens, where the vocabulary asks for them.
    bool add_special = true;
    /// Read the spelling of a control token, such as <|im_start|>, as that token and not as text.
    bool parse_special = true;
};

/// Text to tokens and back. Safe to share between threads.
class Tokenizer {
public:
    explicit Tokenizer(Vocabulary vocabulary);
    Tokenizer(Tokenizer&&) noexcept;
    Tokenizer& operator=(Tokenizer&&) noexcept;
    ~Tokenizer();

    const Vocabulary& vocabulary() const;
    size_t size() const { return vocabulary().tokens.size(); }

    /// Accepts any bytes: those that are not UTF-8 become byte tokens.
    std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;

    /// The bytes a token stands for, which may be part of a character. Control tokens give nothing unless shown.
    std::string piece(Token token, bool show_special = false) const;

    bool ends_generation(Token token) const;

private:
    struct State;
    std::unique_ptr<const State> state_;
};

}  // namespace tenon::models
