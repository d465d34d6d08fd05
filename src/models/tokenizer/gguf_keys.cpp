// A Vocabulary as GGUF metadata. Readers of llama.cpp's keys assume the rules that `apply_stock_rules` sets; keys
// under tokenizer.tenon are written only where a tokenizer departs from those.

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "gguf.h"
#include "models/tokenizer/pre_tokenizers.h"
#include "models/tokenizer/spelling.h"
#include "models/tokenizer/vocabulary.h"
#include "models/tokenizer/word_encoder.h"

namespace tenon::models {
namespace {

namespace key {
constexpr const char* model = "tokenizer.ggml.model";
constexpr const char* pre = "tokenizer.ggml.pre";
constexpr const char* tokens = "tokenizer.ggml.tokens";
constexpr const char* kinds = "tokenizer.ggml.token_type";
constexpr const char* scores = "tokenizer.ggml.scores";
constexpr const char* merges = "tokenizer.ggml.merges";
constexpr const char* bos = "tokenizer.ggml.bos_token_id";
constexpr const char* eos = "tokenizer.ggml.eos_token_id";
constexpr const char* unknown = "tokenizer.ggml.unknown_token_id";
constexpr const char* padding = "tokenizer.ggml.padding_token_id";
constexpr const char* stock_ends[] = {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
constexpr const char* add_bos = "tokenizer.ggml.add_bos_token";
constexpr const char* add_eos = "tokenizer.ggml.add_eos_token";
constexpr const char* add_space_prefix = "tokenizer.ggml.add_space_prefix";
constexpr const char* chat_template = "tokenizer.chat_template";
constexpr const char* chat_template_names = "tokenizer.chat_templates";

constexpr const char* piece_merges = "tokenizer.tenon.merges";
constexpr const char* word_patterns = "tokenizer.tenon.word_patterns";
constexpr const char* ignore_merges = "tokenizer.tenon.ignore_merges";
constexpr const char* compose_unicode = "tokenizer.tenon.compose_unicode";
constexpr const char* space_prefix = "tokenizer.tenon.space_prefix";
constexpr const char* unspellable = "tokenizer.tenon.unspellable";
constexpr const char* matching = "tokenizer.tenon.matching";  // id, bits, id, bits, ...
constexpr const char* ends = "tokenizer.tenon.end_token_ids";

std::string of_chat_template(const std::string& name) {
    return name == "default" ? chat_template : format("{}.{}", chat_template, name);
}
}  // namespace key

/// The value of tokenizer.ggml.pre for a splitting that llama.cpp has no name for, so that it refuses the file.
constexpr const char* unnamed_pre_tokenizer = "tenon";

/// Reads values whose types come from a file that may be damaged.
class Metadata {
public:
    explicit Metadata(const gguf_context* gguf) : gguf_(gguf) {}

    bool has(const char* name) const { return gguf_find_key(gguf_, name) >= 0; }

    std::optional<std::string> text(const char* name) const {
        if (!has(name)) return std::nullopt;
        return gguf_get_val_str(gguf_, find(name, GGUF_TYPE_STRING));
    }

    bool flag(const char* name, bool otherwise) const {
        return has(name) ? gguf_get_val_bool(gguf_, find(name, GGUF_TYPE_BOOL)) : otherwise;
    }

    std::optional<uint32_t> number(const char* name) const {
        const int64_t id = gguf_find_key(gguf_, name);
        if (id < 0) return std::nullopt;
        if (gguf_get_kv_type(gguf_, id) == GGUF_TYPE_INT32) return gguf_get_val_i32(gguf_, id);
        return gguf_get_val_u32(gguf_, find(name, GGUF_TYPE_UINT32));
    }

    template <class Enum>
    Enum choice(const char* name, Enum last, Enum otherwise) const {
        const uint32_t value = number(name).value_or(static_cast<uint32_t>(otherwise));
        require(value <= static_cast<uint32_t>(last), "{} is {}, which this version does not know", name, value);
        return static_cast<Enum>(value);
    }

    std::vector<std::string> texts(const char* name) const {
        if (!has(name)) return {};
        const int64_t id = find_array(name, GGUF_TYPE_STRING);
        std::vector<std::string> values(gguf_get_arr_n(gguf_, id));
        for (size_t i = 0; i < values.size(); ++i) values[i] = gguf_get_arr_str(gguf_, id, i);
        return values;
    }

    template <class T>
    std::vector<T> array(const char* name, gguf_type type) const {
        if (!has(name)) return {};
        const int64_t id = find_array(name, type);
        std::vector<T> values(gguf_get_arr_n(gguf_, id));
        if (!values.empty()) std::memcpy(values.data(), gguf_get_arr_data(gguf_, id), values.size() * sizeof(T));
        return values;
    }

private:
    int64_t find(const char* name, gguf_type type) const {
        const int64_t id = gguf_find_key(gguf_, name);
        const gguf_type actual = gguf_get_kv_type(gguf_, id);
        require(actual == type, "{} has the type {}, not {}", name, gguf_type_name(actual), gguf_type_name(type));
        return id;
    }

    int64_t find_array(const char* name, gguf_type type) const {
        const int64_t id = find(name, GGUF_TYPE_ARRAY);
        const gguf_type actual = gguf_get_arr_type(gguf_, id);
        require(actual == type, "{} is an array of {}, not of {}", name, gguf_type_name(actual), gguf_type_name(type));
        return id;
    }

    const gguf_context* gguf_;
};

void apply_stock_rules(const Metadata& metadata, Vocabulary& vocabulary) {
    if (vocabulary.model == TokenizerModel::sentencepiece) {
        vocabulary.space_prefix = metadata.flag(key::add_space_prefix, true) ? SpacePrefix::always : SpacePrefix::none;
        vocabulary.unspellable = Unspellable::unknown_per_run;
        vocabulary.add_bos = true;
        return;
    }
    const std::optional<std::string> name = metadata.text(key::pre);
    if (name == unnamed_pre_tokenizer) return;
    if (!name) {
        fail("there is no {}, which says how text is split. Get a newer file, or use the model's Hugging Face folder.",
             key::pre);
    }
    const PreTokenizer* named = find_pre_tokenizer(*name);
    require(named != nullptr, "the pre-tokenizer '{}' is not supported. Use the model's Hugging Face folder instead.",
            *name);
    vocabulary.word_patterns = named->patterns;
    vocabulary.ignore_merges = named->ignore_merges;
    vocabulary.add_bos = named->add_bos;
}

void read_special_tokens(const Metadata& metadata, Vocabulary& vocabulary) {
    // Files in circulation have ids out of range for tokens that their model never uses.
    const auto token = [&](const char* name, Token otherwise) {
        const std::optional<uint32_t> id = metadata.number(name);
        return id && *id < vocabulary.tokens.size() ? static_cast<Token>(*id) : otherwise;
    };
    // SentencePiece keeps its special tokens at the start, and old files rely on that.
    const auto by_custom = [&](Token id) {
        const bool fits = vocabulary.model == TokenizerModel::sentencepiece && id < std::ssize(vocabulary.kinds);
        const bool special = fits && (vocabulary.kinds[id] == (id == 0 ? TokenKind::unknown : TokenKind::control) ||
                                      !metadata.has(key::kinds));
        return special ? id : no_token;
    };
    vocabulary.unknown = token(key::unknown, by_custom(0));
    vocabulary.bos = token(key::bos, by_custom(1));
    vocabulary.eos = token(key::eos, by_custom(2));
    vocabulary.padding = token(key::padding, no_token);
    vocabulary.add_bos = metadata.flag(key::add_bos, vocabulary.add_bos && vocabulary.bos != no_token);
    vocabulary.add_eos = metadata.flag(key::add_eos, false);

    vocabulary.other_ends = metadata.array<Token>(key::ends, GGUF_TYPE_INT32);
    for (const char* name : key::stock_ends) {
        const Token end = token(name, no_token);
        if (end != no_token && std::ranges::count(vocabulary.other_ends, end) == 0)
            vocabulary.other_ends.push_back(end);
    }
}

void set_texts(gguf_context* gguf, const char* name, const std::vector<std::string>& values) {
    std::vector<const char*> pointers(values.size());
    std::ranges::transform(values, pointers.begin(), [](const std::string& value) { return value.c_str(); });
    gguf_set_arr_str(gguf, name, pointers.data(), pointers.size());
}

/// gguf.h takes C strings, so a name with a zero byte cannot be stored. Byte tokens spell that text instead.
void write_tokens(const Vocabulary& vocabulary, gguf_context* gguf) {
    std::vector<std::string> names = vocabulary.tokens;
    std::vector<TokenKind> kinds = vocabulary.kinds;
    for (size_t id = 0; id < names.size(); ++id) {
        if (names[id].find('\0') == std::string::npos) continue;
        log(LogLevel::warning, "warning: token {} contains a zero byte and is left out", id);
        names[id] = placeholder_name(id);
        kinds[id] = TokenKind::unused;
    }
    set_texts(gguf, key::tokens, names);
    gguf_set_arr_data(gguf, key::kinds, GGUF_TYPE_INT32, kinds.data(), kinds.size());
}

std::string_view stock_pre_tokenizer(const Vocabulary& vocabulary) {
    if (vocabulary.space_prefix != SpacePrefix::none) return unnamed_pre_tokenizer;
    const PreTokenizer* nearest = nullptr;
    for (const PreTokenizer& entry : named_pre_tokenizers()) {
        if (!same_patterns(entry.patterns, vocabulary.word_patterns)) continue;
        if (entry.ignore_merges == vocabulary.ignore_merges) return entry.names[0];
        nearest = &entry;
    }
    if (nearest != nullptr && WordEncoder(vocabulary).merges_reach_every_token()) return nearest->names[0];
    return unnamed_pre_tokenizer;
}

void write_model(const Vocabulary& vocabulary, gguf_context* gguf) {
    std::vector<std::string> merges = vocabulary.merges;
    std::erase_if(merges, [](const std::string& pair) { return pair.find('\0') != std::string::npos; });
    if (vocabulary.model == TokenizerModel::sentencepiece) {
        gguf_set_val_str(gguf, key::model, "llama");
        gguf_set_val_str(gguf, key::pre, "default");
        gguf_set_val_bool(gguf, key::add_space_prefix, vocabulary.space_prefix != SpacePrefix::none);
        gguf_set_arr_data(gguf, key::scores, GGUF_TYPE_FLOAT32, vocabulary.scores.data(), vocabulary.scores.size());
        if (!merges.empty()) set_texts(gguf, key::piece_merges, merges);
        return;
    }
    const std::string name(stock_pre_tokenizer(vocabulary));
    if (name == unnamed_pre_tokenizer) {
        log(LogLevel::warning, "warning: llama.cpp cannot split text as this tokenizer does, and will refuse the file");
    }
    gguf_set_val_str(gguf, key::model, "gpt2");
    gguf_set_val_str(gguf, key::pre, name.c_str());
    set_texts(gguf, key::merges, merges);
}

void write_special_tokens(const Vocabulary& vocabulary, gguf_context* gguf) {
    for (const auto& [name, token] : {std::pair{key::bos, vocabulary.bos},
                                      {key::eos, vocabulary.eos},
                                      {key::unknown, vocabulary.unknown},
                                      {key::padding, vocabulary.padding}}) {
        if (token != no_token) gguf_set_val_u32(gguf, name, token);
    }
    gguf_set_val_bool(gguf, key::add_bos, vocabulary.add_bos);
    gguf_set_val_bool(gguf, key::add_eos, vocabulary.add_eos);

    const std::vector<Token>& ends = vocabulary.other_ends;
    if (!ends.empty()) gguf_set_arr_data(gguf, key::ends, GGUF_TYPE_INT32, ends.data(), ends.size());
    size_t used = 0;
    for (const Token end : ends) {
        if (end == no_token || is_customary_end(vocabulary.tokens[end])) continue;
        if (used < std::size(key::stock_ends)) gguf_set_val_u32(gguf, key::stock_ends[used++], end);
    }
}

void write_departures(const Vocabulary& vocabulary, gguf_context* gguf) {
    Vocabulary stock;
    stock.model = vocabulary.model;
    apply_stock_rules(Metadata(gguf), stock);
    if (!same_patterns(vocabulary.word_patterns, stock.word_patterns)) {
        set_texts(gguf, key::word_patterns, vocabulary.word_patterns);
    }
    if (vocabulary.ignore_merges != stock.ignore_merges) {
        gguf_set_val_bool(gguf, key::ignore_merges, vocabulary.ignore_merges);
    }
    if (vocabulary.compose_unicode) gguf_set_val_bool(gguf, key::compose_unicode, true);
    if (vocabulary.space_prefix != stock.space_prefix) {
        gguf_set_val_u32(gguf, key::space_prefix, static_cast<uint32_t>(vocabulary.space_prefix));
    }
    if (vocabulary.unspellable != stock.unspellable) {
        gguf_set_val_u32(gguf, key::unspellable, static_cast<uint32_t>(vocabulary.unspellable));
    }
    std::vector<uint32_t> pairs;
    for (const auto& [token, bits] : vocabulary.matching) {
        if (bits != 0) pairs.insert(pairs.end(), {static_cast<uint32_t>(token), bits});
    }
    if (!pairs.empty()) gguf_set_arr_data(gguf, key::matching, GGUF_TYPE_UINT32, pairs.data(), pairs.size());
}

void read_departures(const Metadata& metadata, Vocabulary& vocabulary) {
    if (metadata.has(key::word_patterns)) vocabulary.word_patterns = metadata.texts(key::word_patterns);
    vocabulary.ignore_merges = metadata.flag(key::ignore_merges, vocabulary.ignore_merges);
    vocabulary.compose_unicode = metadata.flag(key::compose_unicode, false);
    vocabulary.space_prefix =
        metadata.choice(key::space_prefix, SpacePrefix::where_missing_at_start, vocabulary.space_prefix);
    vocabulary.unspellable = metadata.choice(key::unspellable, Unspellable::unknown_per_run, vocabulary.unspellable);
    const auto pairs = metadata.array<uint32_t>(key::matching, GGUF_TYPE_UINT32);
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) vocabulary.matching[static_cast<Token>(pairs[i])] = pairs[i + 1];
}

}  // namespace

Vocabulary read_vocabulary(const gguf_context* gguf) {
    const Metadata metadata(gguf);
    const std::string model = metadata.text(key::model).value_or("none");
    require(model != "none" && model != "no_vocab", "the model has no tokenizer ({})", key::model);
    require(model == "gpt2" || model == "llama",
            "the tokenizer '{}' is not supported; gpt2 (byte-level BPE) and llama (SentencePiece) are", model);

    Vocabulary vocabulary;
    vocabulary.tokens = metadata.texts(key::tokens);
    vocabulary.kinds = metadata.array<TokenKind>(key::kinds, GGUF_TYPE_INT32);
    if (!metadata.has(key::kinds)) {
        for (const std::string& name : vocabulary.tokens) {
            const bool byte = model == "llama" && parse_byte_token(name);
            vocabulary.kinds.push_back(byte ? TokenKind::byte : TokenKind::normal);
        }
    }
    if (model == "llama") {
        vocabulary.model = TokenizerModel::sentencepiece;
        vocabulary.scores = metadata.array<float>(key::scores, GGUF_TYPE_FLOAT32);
        if (!metadata.has(key::scores)) vocabulary.scores.resize(vocabulary.tokens.size());
        vocabulary.merges = metadata.texts(key::piece_merges);
    } else {
        require(metadata.has(key::merges), "the tokenizer has no merges ({})", key::merges);
        vocabulary.merges = metadata.texts(key::merges);
    }
    apply_stock_rules(metadata, vocabulary);
    read_departures(metadata, vocabulary);
    read_special_tokens(metadata, vocabulary);

    std::vector<std::string> names = metadata.texts(key::chat_template_names);
    names.emplace_back("default");
    for (const std::string& name : names) {
        if (auto source = metadata.text(key::of_chat_template(name).c_str())) vocabulary.chat_templates[name] = *source;
    }
    check_vocabulary(vocabulary);
    return vocabulary;
}

void write_vocabulary(const Vocabulary& vocabulary, gguf_context* gguf) {
    check_vocabulary(vocabulary);
    write_model(vocabulary, gguf);
    write_tokens(vocabulary, gguf);
    write_special_tokens(vocabulary, gguf);
    write_departures(vocabulary, gguf);

    std::vector<std::string> names;
    for (const auto& [name, source] : vocabulary.chat_templates) {
        gguf_set_val_str(gguf, key::of_chat_template(name).c_str(), source.c_str());
        if (name != "default") names.push_back(name);
    }
    if (!names.empty()) set_texts(gguf, key::chat_template_names, names);
}

}  // namespace tenon::models
