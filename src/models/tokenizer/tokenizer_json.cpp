// Reads tokenizer.json. Each step of its pipeline either maps onto a Vocabulary exactly or is refused.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "models/tokenizer/import_formats.h"
#include "models/tokenizer/pre_tokenizers.h"
#include "models/tokenizer/spelling.h"
#include "models/tokenizer/unicode.h"
#include "models/tokenizer/word_splitter.h"

namespace tenon::models {
namespace {

using nlohmann::json;

std::string text(const json& object, const char* name) {
    const json& value = member(object, name);
    return value.is_null() ? std::string() : value.get<std::string>();
}

[[noreturn]] void refuse(std::string_view stage, const json& step) {
    fail("the {} of type '{}' is not supported in this form: {}", stage, text(step, "type").substr(0, 40),
         step.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 160));
}

void flatten(const json& step, const char* list, std::vector<const json*>& steps) {
    if (step.is_null()) return;
    if (text(step, "type") != "Sequence") return steps.push_back(&step);
    for (const json& inner : member(step, list)) flatten(inner, list, steps);
}

std::vector<const json*> steps_of(const json& stage, const char* list) {
    std::vector<const json*> steps;
    flatten(stage, list, steps);
    return steps;
}

size_t checked_id(const json& id) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= max_vocabulary_size) {
        fail("{} is not a token id", id.dump().substr(0, 40));
    }
    return id.get<size_t>();
}

void read_normalizer(const json& stage, Vocabulary& vocabulary) {
    bool needs_marks = false;
    for (const json* step : steps_of(stage, "normalizers")) {
        const std::string type = text(*step, "type");
        const bool marked = vocabulary.model == TokenizerModel::sentencepiece;
        if (type == "NFC") {
            vocabulary.compose_unicode = true;
        } else if (type == "Prepend" && text(*step, "prepend") == space_mark && !needs_marks) {
            vocabulary.space_prefix = SpacePrefix::always;
            needs_marks = true;
        } else if (type == "Replace" && !marked && text(member(*step, "pattern"), "String") == " " &&
                   text(*step, "content") == space_mark) {
            vocabulary.model = TokenizerModel::sentencepiece;
        } else {
            refuse("normalizer", *step);
        }
    }
    if (needs_marks && vocabulary.model != TokenizerModel::sentencepiece) refuse("normalizer", stage);
}

std::string literal_pattern(std::string_view literal) {
    std::string pattern;
    while (!literal.empty()) {
        const Character character = first_character(literal);
        pattern += format("\\x{{{:X}}}", character.code);
        literal.remove_prefix(character.size);
    }
    return pattern;
}

/// The pattern of a step that only cuts the text.
std::string pattern_of(const json& step) {
    const std::string type = text(step, "type"), behavior = text(step, "behavior");
    if (type == "Digits") return flag(step, "individual_digits", false) ? digit_pattern : number_pattern;
    if (type == "Punctuation" && behavior == "Contiguous") return punctuation_run_pattern;
    if (type == "Punctuation" && behavior == "Isolated") return R"([\p{P}$+<=>^~|`])";
    if (type == "Split") {
        const json& pattern = member(step, "pattern");
        std::string regex =
            pattern.contains("Regex") ? text(pattern, "Regex") : literal_pattern(text(pattern, "String"));
        if (behavior == "Isolated") return regex;
        // "Keep only the matches" is the same for a pattern that matches every character, as these are known to.
        if (behavior == "Removed" && flag(step, "invert", false)) {
            for (const char* name : {"gpt-2", "llama-bpe", "qwen2", "qwen35", "tekken", "gpt-4o"}) {
                if (same_patterns({regex}, find_pre_tokenizer(name)->patterns)) return regex;
            }
        }
    }
    refuse("pre-tokenizer", step);
}

void read_metaspace(const json& step, Vocabulary& vocabulary) {
    if (text(step, "replacement") != space_mark || !vocabulary.word_patterns.empty()) refuse("pre-tokenizer", step);
    vocabulary.model = TokenizerModel::sentencepiece;
    const std::string scheme = text(step, "prepend_scheme");
    if (scheme != "never" && flag(step, "add_prefix_space", true)) {
        if (vocabulary.space_prefix != SpacePrefix::none) refuse("pre-tokenizer", step);
        vocabulary.space_prefix = scheme == "first" ? SpacePrefix::where_missing_at_start : SpacePrefix::where_missing;
    }
    if (flag(step, "split", true)) vocabulary.word_patterns.push_back(format("{0}[^{0}]*", space_mark));
}

void read_pre_tokenizer(const json& stage, Vocabulary& vocabulary) {
    bool bytes_spelled = false;
    for (const json* step : steps_of(stage, "pretokenizers")) {
        const std::string type = text(*step, "type");
        if (type == "ByteLevel") {
            const bool prefix = flag(*step, "add_prefix_space", true);
            if (bytes_spelled || vocabulary.model == TokenizerModel::sentencepiece ||
                (prefix && !vocabulary.word_patterns.empty())) {
                refuse("pre-tokenizer", stage);
            }
            if (prefix) vocabulary.space_prefix = SpacePrefix::where_missing;
            if (flag(*step, "use_regex", true)) vocabulary.word_patterns.emplace_back(byte_level_pattern);
            bytes_spelled = true;
        } else if (bytes_spelled) {
            // From here on a pattern would see the bytes' visible spelling. ASCII digits are their own.
            const std::string pattern = pattern_of(*step);
            if (pattern != "[0-9][0-9][0-9]") fail("the pre-tokenizer {} after ByteLevel is not supported", type);
            vocabulary.word_patterns.push_back(pattern);
        } else if (type == "Metaspace") {
            read_metaspace(*step, vocabulary);
        } else {
            vocabulary.word_patterns.push_back(pattern_of(*step));
        }
    }
    require(bytes_spelled || vocabulary.model == TokenizerModel::sentencepiece,
            "the tokenizer is neither byte-level BPE nor SentencePiece, which are the kinds supported");
    [[maybe_unused]] const WordSplitter compiles(vocabulary.word_patterns);
}

/// Also gives each token the score that makes SentencePiece's algorithm, which llama.cpp uses, merge in this order.
void read_merges(const json& merges, Vocabulary& vocabulary) {
    std::unordered_map<std::string_view, size_t> ids(vocabulary.tokens.size());
    for (size_t id = 0; id < vocabulary.tokens.size(); ++id) ids.emplace(vocabulary.tokens[id], id);
    constexpr float never = -1e9F;
    std::vector<float> scores(vocabulary.tokens.size(), never);

    require(merges.is_array(), "the model has no list of merges");
    vocabulary.merges.reserve(merges.size());
    for (const json& merge : merges) {
        std::string pair = merge.is_array() ? merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>()
                                            : merge.get<std::string>();
        // Spaces are respelled before merging, so tokens that hold one never meet.
        if (merge.is_array() && std::ranges::count(pair, ' ') > 1) continue;
        const auto joined = ids.find(replace_all(pair, " ", ""));
        require(joined != ids.end() && std::ranges::count(pair, ' ') == 1,
                "merge {} does not join two tokens into one of the vocabulary", vocabulary.merges.size() + 1);
        scores[joined->second] = std::max(scores[joined->second], -static_cast<float>(vocabulary.merges.size()));
        vocabulary.merges.push_back(std::move(pair));
    }
    if (vocabulary.model == TokenizerModel::sentencepiece) vocabulary.scores = std::move(scores);
}

void read_model(const json& model, Vocabulary& vocabulary) {
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
        require(text(model, affix).empty(), "{} is not supported", affix);
    }
    const json& dropout = member(model, "dropout");
    require(dropout.is_null() || dropout == 0, "BPE dropout is not supported");

    set_tokens(member(model, "vocab"), vocabulary);
    read_merges(member(model, "merges"), vocabulary);
    vocabulary.ignore_merges = flag(model, "ignore_merges", false);
    if (const json& id = member(member(model, "vocab"), text(model, "unk_token").c_str()); !id.is_null()) {
        vocabulary.unknown = id.get<Token>();
        vocabulary.unspellable =
            flag(model, "fuse_unk", false) ? Unspellable::unknown_per_run : Unspellable::unknown_each;
    }
}

/// Returns whether the post-processor has a say in the special tokens.
bool read_post_processor(const json& stage, Vocabulary& vocabulary) {
    std::vector<Token> before, after;
    bool has_template = false;
    for (const json* step : steps_of(stage, "processors")) {
        const std::string type = text(*step, "type");
        if (type == "ByteLevel") continue;
        has_template = true;
        if (type == "RobertaProcessing" || type == "BertProcessing") {
            before.push_back(static_cast<Token>(checked_id(step->at("cls").at(1))));
            after.push_back(static_cast<Token>(checked_id(step->at("sep").at(1))));
            continue;
        }
        if (type != "TemplateProcessing") refuse("post-processor", *step);
        std::vector<Token>* side = &before;
        for (const json& item : step->at("single")) {
            if (item.contains("Sequence")) {
                side = &after;
                continue;
            }
            for (const json& id : step->at("special_tokens").at(text(item.at("SpecialToken"), "id")).at("ids")) {
                side->push_back(static_cast<Token>(checked_id(id)));
            }
        }
    }
    require(before.size() <= 1 && after.size() <= 1,
            "a post-processor that adds more than one token on a side of the text is not supported");
    vocabulary.add_bos = !before.empty();
    vocabulary.add_eos = !after.empty();
    if (vocabulary.add_bos) vocabulary.bos = before[0];
    if (vocabulary.add_eos) vocabulary.eos = after[0];
    return has_template;
}

}  // namespace

const json& member(const json& object, const char* name) {
    static const json null;
    const auto found = object.find(name);
    return found == object.end() ? null : *found;
}

bool flag(const json& object, const char* name, bool otherwise) {
    const json& value = member(object, name);
    require(value.is_null() || value.is_boolean(), "{} is a {}, not true or false", name, value.type_name());
    return value.is_null() ? otherwise : value.get<bool>();
}

size_t size_limit(const Vocabulary& vocabulary, size_t listed) {
    constexpr size_t max_skipped_ids = size_t{1} << 18;
    return std::min(vocabulary.tokens.size() + listed + max_skipped_ids, max_vocabulary_size);
}

void grow(Vocabulary& vocabulary, size_t size, size_t limit) {
    require(size <= limit, "a vocabulary of {} ids is too large; for the tokens that are listed, the limit is {}",
            Grouped{size}, Grouped{limit});
    for (size_t id = vocabulary.tokens.size(); id < size; ++id) {
        vocabulary.tokens.push_back(placeholder_name(id));
        vocabulary.kinds.push_back(TokenKind::unused);
        if (vocabulary.model == TokenizerModel::sentencepiece) vocabulary.scores.push_back(-1e9F);
    }
}

void set_tokens(const json& ids, Vocabulary& vocabulary) {
    require(ids.is_object() && !ids.empty(), "there is no table of tokens");
    const size_t limit = size_limit(vocabulary, ids.size());
    for (auto entry = ids.begin(); entry != ids.end(); ++entry) {
        const size_t id = checked_id(entry.value());
        grow(vocabulary, id + 1, limit);
        require(vocabulary.kinds[id] == TokenKind::unused, "two tokens have the id {}", id);
        vocabulary.tokens[id] = entry.key();
        vocabulary.kinds[id] = TokenKind::normal;
    }
}

void set_added_token(const json& id, const json& token, size_t limit, Vocabulary& vocabulary) {
    const size_t index = checked_id(id);
    grow(vocabulary, index + 1, limit);
    const bool special = flag(token, "special", false);
    vocabulary.tokens[index] = token.at("content").get<std::string>();
    vocabulary.kinds[index] = special ? TokenKind::control : TokenKind::user_defined;
    vocabulary.matching[static_cast<Token>(index)] =
        (flag(token, "lstrip", false) ? matching::strip_left : 0) |
        (flag(token, "rstrip", false) ? matching::strip_right : 0) |
        (flag(token, "single_word", false) ? matching::whole_word : 0) |
        (flag(token, "normalized", !special) ? matching::late | matching::normalized : 0);
}

ImportedVocabulary parse_tokenizer_json(const json& file) {
    const json& model = member(file, "model");
    require(model.is_object(), "there is no \"model\" in it");
    // Early files do not give the type.
    const std::string type = text(model, "type");
    require(type == "BPE" || (type.empty() && model.contains("merges")),
            "{} tokenizers are not supported; byte-level BPE and SentencePiece BPE are",
            type.empty() ? "WordPiece and Unigram" : type);

    ImportedVocabulary imported;
    Vocabulary& vocabulary = imported.vocabulary;
    read_normalizer(member(file, "normalizer"), vocabulary);
    read_pre_tokenizer(member(file, "pre_tokenizer"), vocabulary);
    read_model(model, vocabulary);
    const json& added = member(file, "added_tokens");
    const size_t limit = size_limit(vocabulary, added.size());
    for (const json& token : added) set_added_token(token.at("id"), token, limit, vocabulary);
    if (vocabulary.model == TokenizerModel::sentencepiece && flag(model, "byte_fallback", false)) {
        for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
            if (parse_byte_token(vocabulary.tokens[id])) vocabulary.kinds[id] = TokenKind::byte;
        }
    }
    if (vocabulary.unknown != no_token && vocabulary.kinds[vocabulary.unknown] == TokenKind::control) {
        vocabulary.kinds[vocabulary.unknown] = TokenKind::unknown;
    }
    imported.has_template = read_post_processor(member(file, "post_processor"), vocabulary);
    check_vocabulary(vocabulary);
    return imported;
}

}  // namespace tenon::models
