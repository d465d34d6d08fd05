#pragma once

#include <string>

#include "models/tokenizer/tokenizer.h"

namespace tenon::models {

/// Turns tokens into text as they arrive. What it returns is always valid UTF-8: the start of a character is held
/// until the rest has come, and bytes that can be no character become U+FFFD.
class StreamDecoder {
public:
    /// The tokenizer must outlive the decoder.
    explicit StreamDecoder(const Tokenizer& tokenizer, bool show_special = false)
        : tokenizer_(&tokenizer), show_special_(show_special) {}

    /// The characters that `token` completes.
    std::string push(Token token);

    /// Ends the stream. A character that was left unfinished is dropped.
    void reset() { held_.clear(); }

private:
    const Tokenizer* tokenizer_;
    bool show_special_;
    std::string held_;
};

}  // namespace tenon::models
