#include "models/tokenizer/word_encoder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "models/tokenizer/spelling.h"
#include "models/tokenizer/unicode.h"

namespace tenon::models {
namespace {

constexpr auto merged_later = [](const WordEncoder::Candidate& a, const WordEncoder::Candidate& b) {
    return a.cost != b.cost ? a.cost > b.cost : a.left > b.left;
};

}  // namespace

WordEncoder::WordEncoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      tokens_by_name_(std::bit_ceil(2 * vocabulary.tokens.size() + 1), no_token),
      merges_by_pair_(std::bit_ceil(2 * vocabulary.merges.size() + 1)) {
    byte_tokens_.fill(no_token);
    for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
        const std::string& name = vocabulary.tokens[token];
        if (vocabulary.kinds[token] == TokenKind::unused) continue;
        if (Token& slot = tokens_by_name_[slot_of(name)]; slot == no_token) slot = token;
        if (const auto byte = parse_byte_token(name); byte && vocabulary.kinds[token] == TokenKind::byte) {
            byte_tokens_[*byte] = token;
        }
    }
    for (int byte = 0; byte_level() && byte < 256; ++byte) {
        byte_tokens_[byte] = find(spell_bytes(std::string(1, static_cast<char>(byte))));
    }

    std::string joined;
    for (uint32_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
        const std::string_view pair = vocabulary.merges[rank];
        const size_t space = pair.find(' ', 1);
        require(space != std::string_view::npos, "merge {} of the tokenizer is not a pair of tokens", rank);
        const std::string_view left = pair.substr(0, space), right = pair.substr(space + 1);
        const Merge entry{find(left), find(right), find(joined.assign(left).append(right)), rank};
        if (entry.left == no_token || entry.right == no_token || entry.result == no_token) continue;
        if (Merge& slot = merges_by_pair_[slot_of(entry.left, entry.right)]; slot.result == no_token) slot = entry;
    }
}

size_t WordEncoder::slot_of(std::string_view name) const {
    for (size_t probe = std::hash<std::string_view>{}(name);; ++probe) {
        const size_t slot = probe & (tokens_by_name_.size() - 1);
        if (tokens_by_name_[slot] == no_token || vocabulary_.tokens[tokens_by_name_[slot]] == name) return slot;
    }
}

size_t WordEncoder::slot_of(Token left, Token right) const {
    const uint64_t mixed = (static_cast<uint64_t>(left) << 24 ^ static_cast<uint32_t>(right)) * 0x9E3779B97F4A7C15;
    for (size_t probe = mixed >> 36;; ++probe) {
        const size_t slot = probe & (merges_by_pair_.size() - 1);
        const Merge& entry = merges_by_pair_[slot];
        if (entry.result == no_token || (entry.left == left && entry.right == right)) return slot;
    }
}

bool WordEncoder::has_byte_tokens(std::string_view bytes) const {
    return std::ranges::none_of(bytes, [&](uint8_t byte) { return byte_tokens_[byte] == no_token; });
}

void WordEncoder::start_symbols(std::string_view word, std::vector<Symbol>& symbols) const {
    symbols.clear();
    for (uint32_t at = 0; at < word.size();) {
        const auto size = static_cast<uint32_t>(byte_level() ? 1 : first_character(word.substr(at)).size);
        const std::string_view unit = word.substr(at, size);
        const Token token = byte_level() ? byte_tokens_[static_cast<uint8_t>(unit[0])] : find(unit);
        // What is dropped goes before merging, so that its neighbours can join.
        if (token != no_token || vocabulary_.unspellable != Unspellable::dropped || has_byte_tokens(unit)) {
            const auto index = static_cast<int32_t>(symbols.size());
            symbols.push_back({token, at, size, index - 1, index + 1});
        }
        at += size;
    }
    if (!symbols.empty()) symbols.back().next = -1;
}

void WordEncoder::propose(std::string_view word, int32_t left, Scratch& scratch) const {
    if (left < 0 || scratch.symbols[left].next < 0) return;
    const Symbol& first = scratch.symbols[left];
    const Symbol& second = scratch.symbols[first.next];
    Candidate candidate{0, left, first.size + second.size, no_token};
    if (by_score()) {
        candidate.result = find(word.substr(first.start, candidate.size));
        if (candidate.result == no_token || vocabulary_.kinds[candidate.result] != TokenKind::normal) return;
        candidate.cost = -vocabulary_.scores[candidate.result];
    } else {
        const Merge& entry = merges_by_pair_[slot_of(first.token, second.token)];
        if (entry.result == no_token) return;
        candidate.result = entry.result;
        candidate.cost = entry.rank;
    }
    scratch.candidates.push_back(candidate);
    std::ranges::push_heap(scratch.candidates, merged_later);
}

void WordEncoder::merge(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
    auto& [symbols, candidates] = scratch;
    start_symbols(word, symbols);
    for (int32_t left = 0; left + 1 < std::ssize(symbols); ++left) propose(word, left, scratch);

    while (!candidates.empty()) {
        std::ranges::pop_heap(candidates, merged_later);
        const Candidate best = candidates.back();
        candidates.pop_back();
        Symbol& first = symbols[best.left];
        if (first.size == 0 || first.next < 0 || first.size + symbols[first.next].size != best.size) continue;

        symbols[first.next].size = 0;
        first = {best.result, first.start, best.size, first.previous, symbols[first.next].next};
        if (first.next >= 0) symbols[first.next].previous = best.left;
        propose(word, first.previous, scratch);
        propose(word, best.left, scratch);
    }

    bool in_unknown_run = false;
    for (const Symbol& symbol : symbols) {
        if (symbol.size == 0) continue;
        const bool after_unknown = std::exchange(in_unknown_run, false);
        if (symbol.token != no_token) {
            tokens.push_back(symbol.token);
        } else if (const std::string_view bytes = word.substr(symbol.start, symbol.size); has_byte_tokens(bytes)) {
            for (const uint8_t byte : bytes) tokens.push_back(byte_tokens_[byte]);
        } else if (vocabulary_.unknown != no_token) {
            if (!after_unknown) tokens.push_back(vocabulary_.unknown);
            in_unknown_run = vocabulary_.unspellable == Unspellable::unknown_per_run;
        }
    }
}

void WordEncoder::encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
    require(word.size() <= INT32_MAX, "cannot tokenize a word of {} bytes", Grouped{word.size()});
    if (vocabulary_.ignore_merges) {
        const Token whole = byte_level() ? find(spell_bytes(word)) : find(word);
        if (whole != no_token && vocabulary_.kinds[whole] == TokenKind::normal) return tokens.push_back(whole);
    }
    merge(word, scratch, tokens);
}

bool WordEncoder::merges_reach_every_token() const {
    Scratch scratch;
    std::vector<Token> tokens;
    for (size_t id = 0; id < vocabulary_.tokens.size(); ++id) {
        if (vocabulary_.kinds[id] != TokenKind::normal) continue;
        tokens.clear();
        merge(byte_level() ? unspell_bytes(vocabulary_.tokens[id]) : vocabulary_.tokens[id], scratch, tokens);
        if (tokens.size() != 1) return false;
    }
    return true;
}

}  // namespace tenon::models
