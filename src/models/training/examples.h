#pragma once

#include <string>
#include <vector>

#include "models/tokenizer/tokenizer.h"

namespace tenon::models {

/// A text to learn. The model reads all its tokens but the last, and is to predict those from `first_target` on.
struct Example {
    std::vector<Token> tokens;
    int64_t first_target = 1;

    int64_t length() const { return std::ssize(tokens) - 1; }
};

/// Reads JSON Lines of prompts and completions, or plain text, which is cut into pieces. No example is longer than
/// `longest`. Errors give the line.
std::vector<Example> read_examples(const std::string& path, const Tokenizer& tokenizer, int64_t longest);

}  // namespace tenon::models
