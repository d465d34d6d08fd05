#include "models/tokenizer/vocabulary.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tenon::models {

void check_vocabulary(const Vocabulary& vocabulary) {
    const size_t size = vocabulary.tokens.size();
    require(size > 0 && size <= max_vocabulary_size, "the tokenizer has {} tokens, and must have from 1 to {}",
            Grouped{size}, Grouped{max_vocabulary_size});
    for (size_t id = 0; id < size; ++id) {
        const size_t bytes = vocabulary.tokens[id].size();
        require(bytes <= max_token_bytes, "token {} has {} bytes, and the limit is {}", id, Grouped{bytes},
                Grouped{max_token_bytes});
    }
    require(vocabulary.kinds.size() == size, "the tokenizer has {} tokens but {} token types", Grouped{size},
            Grouped{vocabulary.kinds.size()});
    if (vocabulary.model == TokenizerModel::sentencepiece) {
        require(vocabulary.scores.size() == size, "the tokenizer has {} tokens but {} scores", Grouped{size},
                Grouped{vocabulary.scores.size()});
        require(std::ranges::none_of(vocabulary.scores, [](float score) { return std::isnan(score); }),
                "the tokenizer has a score that is not a number");
    }
    const auto check = [&](Token token, const char* role) {
        require(token >= no_token && token < std::ssize(vocabulary.tokens),
                "the tokenizer's {} token is {}, but it has only {} tokens", role, token, Grouped{size});
    };
    check(vocabulary.bos, "BOS");
    check(vocabulary.eos, "EOS");
    check(vocabulary.unknown, "unknown");
    check(vocabulary.padding, "padding");
    for (const Token token : vocabulary.other_ends) check(token, "end");
    require(!vocabulary.add_bos || vocabulary.bos != no_token, "the tokenizer asks for a BOS token but names none");
    require(!vocabulary.add_eos || vocabulary.eos != no_token, "the tokenizer asks for an EOS token but names none");
}

bool is_customary_end(std::string_view name) {
    static constexpr std::string_view names[] = {"</s>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
                                                 "<|eom_id|>", "<|end|>", "<end_of_turn>",
                                                 "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
                                                 // What follows the middle that a coder model fills in.
                                                 "<|fim_pad|>", "<|file_sep|>", "<|repo_name|>"};
    return std::ranges::count(names, name) != 0;
}

}  // namespace tenon::models
