#include "models/tokenizer/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "models/tokenizer/added_tokens.h"
#include "models/tokenizer/spelling.h"
#include "models/tokenizer/unicode.h"
#include "models/tokenizer/word_encoder.h"
#include "models/tokenizer/word_splitter.h"

namespace tenon::models {
namespace {

bool is_special(TokenKind kind) {
    return kind == TokenKind::control || kind == TokenKind::unknown;
}

std::string mark_spaces(const Vocabulary& vocabulary, std::string text) {
    if (vocabulary.model == TokenizerModel::sentencepiece) return replace_all(text, " ", space_mark);
    return text;
}

/// A prefix that depends on the text is left to `add_missing_prefix`, which comes after the late added tokens.
std::string normalize(const Vocabulary& vocabulary, std::string_view text) {
    std::string result = vocabulary.compose_unicode ? compose(text) : std::string(text);
    if (vocabulary.space_prefix == SpacePrefix::always) return mark_spaces(vocabulary, " " + result);
    return vocabulary.space_prefix == SpacePrefix::none ? mark_spaces(vocabulary, std::move(result)) : result;
}

std::string add_missing_prefix(const Vocabulary& vocabulary, std::string_view text, bool at_start) {
    std::string marked = mark_spaces(vocabulary, std::string(text));
    const std::string space = mark_spaces(vocabulary, " ");
    const bool wanted = vocabulary.space_prefix == SpacePrefix::where_missing ||
                        (vocabulary.space_prefix == SpacePrefix::where_missing_at_start && at_start);
    return wanted && !marked.starts_with(space) ? space + marked : marked;
}

/// SentencePiece looks for its user-defined pieces once spaces are marked, whichever way a file spells them. Where
/// there is a list of merges, that leads to them.
bool is_spaced_piece(const Vocabulary& vocabulary, Token token) {
    const std::string& name = vocabulary.tokens[token];
    return vocabulary.model == TokenizerModel::sentencepiece && vocabulary.merges.empty() &&
           vocabulary.kinds[token] == TokenKind::user_defined &&
           (name.find(space_mark) != std::string::npos || name.find_first_not_of(' ') == std::string::npos);
}

AddedTokens spaced_pieces(const Vocabulary& vocabulary) {
    std::vector<AddedTokens::Entry> entries;
    for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
        if (is_spaced_piece(vocabulary, token))
            entries.push_back({mark_spaces(vocabulary, vocabulary.tokens[token]), token, 0, false});
    }
    return AddedTokens(std::move(entries));
}

AddedTokens added_tokens(const Vocabulary& vocabulary, bool late) {
    std::vector<AddedTokens::Entry> entries;
    for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
        const TokenKind kind = vocabulary.kinds[token];
        if (!is_special(kind) && kind != TokenKind::user_defined) continue;
        const auto found = vocabulary.matching.find(token);
        const uint32_t bits = found == vocabulary.matching.end() ? 0 : found->second;
        const std::string& name = vocabulary.tokens[token];
        if (((bits & matching::late) != 0) != late || (name.starts_with(' ') && is_spaced_piece(vocabulary, token)))
            continue;
        entries.push_back(
            {bits & matching::normalized ? normalize(vocabulary, name) : name, token, bits, is_special(kind)});
    }
    return AddedTokens(std::move(entries));
}

}  // namespace

struct Tokenizer::State {
    explicit State(Vocabulary checked) : vocabulary(std::move(checked)) {}

    Vocabulary vocabulary;
    AddedTokens early_tokens = added_tokens(vocabulary, false);
    AddedTokens late_tokens = added_tokens(vocabulary, true);
    AddedTokens spaced = spaced_pieces(vocabulary);
    WordSplitter splitter{vocabulary.word_patterns};
    WordEncoder encoder{vocabulary};
};

Tokenizer::Tokenizer(Vocabulary vocabulary) {
    check_vocabulary(vocabulary);
    state_ = std::make_unique<State>(std::move(vocabulary));
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

const Vocabulary& Tokenizer::vocabulary() const {
    return state_->vocabulary;
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
    const Vocabulary& rules = vocabulary();
    std::vector<Token> tokens;
    WordEncoder::Scratch scratch;
    bool at_start = true;

    const auto for_plain_text = [&](const AddedTokens& added, std::string_view whole, const auto& encode_plain) {
        for (const auto& [plain, token] : added.split(whole, options.parse_special)) {
            if (!plain.empty()) encode_plain(plain);
            if (token != no_token) tokens.push_back(token);
            at_start = false;
        }
    };

    if (options.add_special && rules.add_bos) tokens.push_back(rules.bos);
    for_plain_text(state_->early_tokens, text, [&](std::string_view raw) {
        for_plain_text(state_->late_tokens, normalize(rules, raw), [&](std::string_view normalized) {
            for_plain_text(state_->spaced, add_missing_prefix(rules, normalized, at_start), [&](std::string_view rest) {
                for (const std::string_view word : state_->splitter.split(rest))
                    state_->encoder.encode(word, scratch, tokens);
            });
        });
    });
    if (options.add_special && rules.add_eos) tokens.push_back(rules.eos);
    return tokens;
}

std::string Tokenizer::piece(Token token, bool show_special) const {
    require(static_cast<size_t>(token) < size(), "there is no token {} in a vocabulary of {}", token, Grouped{size()});
    const std::string& name = vocabulary().tokens[token];
    const TokenKind kind = vocabulary().kinds[token];
    if (kind == TokenKind::unused) return {};
    if (is_special(kind)) return show_special ? name : std::string();
    if (const auto byte = parse_byte_token(name); byte && kind == TokenKind::byte) return {static_cast<char>(*byte)};
    if (vocabulary().model == TokenizerModel::sentencepiece) return replace_all(name, space_mark, " ");
    return kind == TokenKind::user_defined ? name : unspell_bytes(name);
}

bool Tokenizer::ends_generation(Token token) const {
    if (static_cast<size_t>(token) >= size()) return false;
    const Vocabulary& rules = vocabulary();
    return token == rules.eos || std::ranges::count(rules.other_ends, token) != 0 ||
           (rules.kinds[token] != TokenKind::normal && is_customary_end(rules.tokens[token]));
}

}  // namespace tenon::models
