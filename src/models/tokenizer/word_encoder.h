#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

namespace tenon::models {

/// Byte-pair encoding of one word: start from its bytes or characters, and keep joining the best pair of neighbours.
class WordEncoder {
public:
    /// A stretch of the word that is one token so far, in a doubly linked list.
    struct Symbol {
        Token token;
        uint32_t start, size;  ///< a size of 0 marks one that was merged away
        int32_t previous, next;
    };

    struct Candidate {
        double cost;  ///< the lowest is merged first
        int32_t left;
        uint32_t size;  ///< of the two symbols together; if that has changed since, the candidate is out of date
        Token result;
    };

    /// Storage to reuse from one word to the next.
    struct Scratch {
        std::vector<Symbol> symbols;
        std::vector<Candidate> candidates;
    };

    /// The vocabulary must outlive the encoder.
    explicit WordEncoder(const Vocabulary& vocabulary);

    /// Appends the word's tokens.
    void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;

    /// Whether the merges lead to every ordinary token, so that `ignore_merges` makes no difference.
    bool merges_reach_every_token() const;

private:
    struct Merge {
        Token left = no_token, right = no_token, result = no_token;
        uint32_t rank = 0;
    };

    bool byte_level() const { return vocabulary_.model == TokenizerModel::byte_level_bpe; }
    bool by_score() const { return !byte_level() && vocabulary_.merges.empty(); }

    size_t slot_of(std::string_view name) const;
    size_t slot_of(Token left, Token right) const;
    Token find(std::string_view name) const { return tokens_by_name_[slot_of(name)]; }

    void merge(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;
    void start_symbols(std::string_view word, std::vector<Symbol>& symbols) const;
    void propose(std::string_view word, int32_t left, Scratch& scratch) const;
    bool has_byte_tokens(std::string_view bytes) const;

    const Vocabulary& vocabulary_;
    // Open hash tables, at most half full. Node-based ones take several times as long to build.
    std::vector<Token> tokens_by_name_;
    std::vector<Merge> merges_by_pair_;
    std::array<Token, 256> byte_tokens_{};
};

}  // namespace tenon::models
