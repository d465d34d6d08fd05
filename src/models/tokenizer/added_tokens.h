#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

namespace tenon::models {

/// Finds the tokens that are recognised by their spelling instead of being reached by merges.
class AddedTokens {
public:
    struct Entry {
        std::string spelling;
        Token token;
        uint32_t matching;
        bool special;
    };

    /// Plain text, which may be empty, and the token after it, or `no_token` at the end of the text.
    struct Segment {
        std::string_view text;
        Token token;
    };

    explicit AddedTokens(std::vector<Entry> entries);

    /// Of overlapping matches the leftmost wins, and of those the longest.
    std::vector<Segment> split(std::string_view text, bool parse_special) const;

private:
    const Entry* longest_at_start(std::string_view text, bool parse_special) const;

    std::vector<Entry> entries_;  ///< sorted by spelling
    std::bitset<256> first_bytes_;
};

}  // namespace tenon::models
