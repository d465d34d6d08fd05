// Gathers a tokenizer from the files of a Hugging Face folder.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/folders.h"
#include "base/log.h"
#include "models/checkpoint/config_keys.h"
#include "models/hub/text_file.h"
#include "models/json.h"
#include "models/tokenizer/import_formats.h"
#include "models/tokenizer/pre_tokenizers.h"

namespace tenon::models {
namespace {

using nlohmann::json;

/// Runs `read`, and puts the path before the message of any error.
template <class Read>
auto reading(const std::string& path, const Read& read) {
    try {
        return read();
    } catch (const json::exception& error) {
        fail("{}: {}", path, std::string_view(error.what()).substr(0, 200));
    } catch (const Error& error) {
        fail("{}: {}", path, error.what());
    }
}

/// A JSON file that the folder need not have.
struct Settings {
    Settings(const std::string& folder, const char* name)
        : path(folder + "/" + name), values(size_of_file(path) ? read_json_file(path) : json::object()) {}

    const json& operator[](const char* name) const { return member(values, name); }

    std::string path;
    json values;
};

/// config.json, with the text model's section of a multimodal one filling in what the top level lacks.
Settings text_model_settings(const std::string& folder) {
    Settings settings(folder, "config.json");
    const json section = settings["text_config"];
    if (!section.is_object()) return settings;
    for (const auto& entry : section.items()) {
        if (settings[entry.key().c_str()].is_null()) settings.values[entry.key()] = entry.value();
    }
    return settings;
}

class FolderImport {
public:
    explicit FolderImport(std::string folder) : folder_(std::move(folder)) {}

    Vocabulary run(size_t size) {
        read_main_file();
        reading(tokenizer_.path, [&] { require_known_tokenizer_keys(tokenizer_.values); });
        reading(tokenizer_.path, [&] { add_configured_tokens(); });
        if (!has_pipeline_) add_listed_tokens();
        reading(tokenizer_.path, [&] { assign_roles(); });
        read_chat_templates();
        fit(size);
        reading(folder_, [&] { check_vocabulary(vocabulary_); });
        return std::move(vocabulary_);
    }

private:
    std::string path(const char* name) const { return folder_ + "/" + name; }
    bool has(const char* name) const { return size_of_file(path(name)).has_value(); }

    void read_main_file() {
        if (has("tokenizer.json")) {
            const Settings file(folder_, "tokenizer.json");
            ImportedVocabulary imported = reading(file.path, [&] { return parse_tokenizer_json(file.values); });
            vocabulary_ = std::move(imported.vocabulary);
            has_template_ = imported.has_template;
            has_pipeline_ = true;
        } else if (has("tokenizer.model")) {
            const std::string bytes = read_file(path("tokenizer.model"));
            vocabulary_ = reading(path("tokenizer.model"), [&] { return parse_sentencepiece_model(bytes); });
            if (tokenizer_["add_prefix_space"] == false) vocabulary_.space_prefix = SpacePrefix::none;
            if (tokenizer_["legacy"] == false && vocabulary_.space_prefix == SpacePrefix::always) {
                vocabulary_.space_prefix = SpacePrefix::where_missing_at_start;
                // Spaces are not yet marked when late tokens are looked for under this rule.
                std::erase_if(vocabulary_.matching, [](const auto& entry) { return entry.second == matching::late; });
            }
        } else if (has("vocab.json") && has("merges.txt")) {
            read_vocab_and_merges();
        } else {
            fail("{} has no tokenizer: expected tokenizer.json, tokenizer.model, or vocab.json and merges.txt",
                 folder_);
        }
    }

    /// These two files do not say how text is split. In `transformers` the tokenizer's class does.
    void read_vocab_and_merges() {
        struct Class {
            const char *name, *model_type, *pre_tokenizer;
            bool compose_unicode;
        };
        static constexpr Class classes[] = {{"GPT2Tokenizer", "gpt2", "gpt-2", false},
                                            {"Qwen2Tokenizer", "qwen2", "qwen2", true},
                                            {"Qwen2Tokenizer", "qwen3", "qwen2", true},
                                            {"Qwen3_5Tokenizer", "qwen3_5", "qwen35", true},
                                            {"Qwen3_5Tokenizer", "qwen3_5_text", "qwen35", true}};
        const json& name = tokenizer_["tokenizer_class"];
        const Class* found = std::ranges::find_if(classes, [&](const Class& entry) {
            if (!name.is_string()) return model_["model_type"] == entry.model_type;
            return name == entry.name || name == entry.name + std::string("Fast");
        });
        require(found != std::end(classes),
                "{} has no tokenizer.json, and its tokenizer_class ({}) does not tell how text is split. Load the "
                "tokenizer in transformers and save it again.",
                folder_, name.dump().substr(0, 60));
        vocabulary_.word_patterns = find_pre_tokenizer(found->pre_tokenizer)->patterns;
        vocabulary_.compose_unicode = found->compose_unicode;
        if (tokenizer_["add_prefix_space"] == true) vocabulary_.space_prefix = SpacePrefix::where_missing;

        const Settings vocab(folder_, "vocab.json");
        reading(vocab.path, [&] { set_tokens(vocab.values, vocabulary_); });
        const std::string lines = read_text_file(path("merges.txt"), LineEnds::to_newline);
        for (size_t start = 0, number = 1; start < lines.size(); ++number) {
            const size_t end = std::min(lines.find('\n', start), lines.size());
            std::string line = lines.substr(start, end - start);
            start = end + 1;
            line.erase(line.find_last_not_of(" \t") + 1);
            if (line.empty() || line.starts_with("#version")) continue;
            const size_t space = line.find(' ');
            if (space == std::string::npos || !vocab.values.contains(std::string(line).erase(space, 1))) {
                fail("{}: line {} does not join two tokens into one of vocab.json", path("merges.txt"), number);
            }
            vocabulary_.merges.push_back(std::move(line));
        }
        require(!vocabulary_.merges.empty(), "{} has no merges", path("merges.txt"));
        // Both classes use this token wherever the settings name none.
        vocabulary_.eos = find("<|endoftext|>");
    }

    Token find(const std::string& name) const {
        const auto found = std::ranges::find(vocabulary_.tokens, name);
        return found == vocabulary_.tokens.end() ? no_token : static_cast<Token>(found - vocabulary_.tokens.begin());
    }

    bool is_vacant(const json& id) const {
        return !id.is_number_unsigned() || id.get<uint64_t>() >= vocabulary_.kinds.size() ||
               vocabulary_.kinds[id.get<size_t>()] == TokenKind::unused;
    }

    void add_configured_tokens() {
        const json& added = tokenizer_["added_tokens_decoder"];
        const size_t limit = size_limit(vocabulary_, added.size());
        for (const auto& entry : added.items()) {
            const json id = parse_json(entry.key(), "a key of added_tokens_decoder");
            if (has_pipeline_ && !is_vacant(id)) continue;
            set_added_token(id, entry.value(), limit, vocabulary_);
            // Without a pipeline, `transformers` looks for added tokens first, whatever their flags say.
            if (!has_pipeline_) vocabulary_.matching[id.get<Token>()] &= ~(matching::late | matching::normalized);
        }
    }

    void add_listed_tokens() {
        const Settings added(folder_, "added_tokens.json");
        const size_t limit = size_limit(vocabulary_, added.values.size());
        reading(added.path, [&] {
            for (const auto& entry : added.values.items()) {
                if (!is_vacant(entry.value())) continue;
                set_added_token(entry.value(), {{"content", entry.key()}, {"normalized", false}}, limit, vocabulary_);
            }
        });
    }

    /// The settings give a token as its name, or as an object with the name and flags.
    static const std::string* name_of(const json& token) {
        return (token.is_object() ? member(token, "content") : token).get_ptr<const std::string*>();
    }

    Token named(const json& token) const {
        const std::string* name = name_of(token);
        return name != nullptr ? find(*name) : no_token;
    }

    const json& setting(const char* name) const {
        return tokenizer_[name].is_null() ? special_[name] : tokenizer_[name];
    }

    /// An id or a list of them. Settings left at a default often name ids that this vocabulary lacks.
    std::vector<Token> ids(const json& value) const {
        std::vector<Token> tokens;
        for (const json& id : value) {
            if (!is_vacant(id)) tokens.push_back(id.get<Token>());
        }
        return tokens;
    }

    Token role(const std::string& name, Token from_file) const {
        if (const Token token = named(setting((name + "_token").c_str())); token != no_token) return token;
        if (from_file != no_token) return from_file;
        for (const Settings* settings : {&generation_, &model_}) {
            const std::vector<Token> tokens = ids((*settings)[(name + "_token_id").c_str()]);
            if (!tokens.empty()) return tokens[0];
        }
        return no_token;
    }

    void make_special(Token token) {
        if (token == no_token) return;
        TokenKind& kind = vocabulary_.kinds[token];
        if (kind == TokenKind::normal || kind == TokenKind::user_defined) kind = TokenKind::control;
    }

    /// The list may be as long as the vocabulary.
    void make_all_special(const json& list) {
        std::set<std::string_view> names;
        for (const json& token : list) {
            if (const std::string* name = name_of(token)) names.insert(*name);
        }
        for (Token token = 0; !names.empty() && token < std::ssize(vocabulary_.tokens); ++token) {
            const bool is_settled = has_pipeline_ && vocabulary_.kinds[token] != TokenKind::normal;
            if (names.erase(vocabulary_.tokens[token]) != 0 && !is_settled) make_special(token);
        }
    }

    void assign_roles() {
        Vocabulary& v = vocabulary_;
        const Token eos = role("eos", v.eos);
        if (!has_pipeline_) make_special(eos == v.eos ? eos : no_token);
        for (const char* name : {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"})
            make_all_special(setting(name));
        json singly_named = json::array();
        for (const Settings* settings : {&tokenizer_, &special_}) {
            for (const auto& [key, value] : settings->values.items()) {
                if (key.ends_with("_token")) singly_named.push_back(setting(key.c_str()));
            }
        }
        make_all_special(singly_named);
        for (const char* name : {"bos_token", "eos_token"}) make_special(named(setting(name)));

        if (!has_template_ || !v.add_bos) v.bos = role("bos", v.bos);
        if (!has_template_ || !v.add_eos) v.eos = eos;
        if (v.unknown == no_token) v.unknown = role("unk", no_token);
        v.padding = role("pad", v.padding);
        if (!has_template_) {
            v.add_bos = flag(tokenizer_.values, "add_bos_token", v.add_bos);
            v.add_eos = flag(tokenizer_.values, "add_eos_token", false);
        }

        std::vector<Token> ends = ids(generation_["eos_token_id"]);
        if (ends.empty()) ends = ids(model_["eos_token_id"]);
        ends.push_back(eos);
        std::set<Token> known = {no_token, v.eos};
        for (const Token end : ends) {
            if (known.insert(end).second) v.other_ends.push_back(end);
        }
    }

    void read_chat_templates() {
        Settings separate(folder_, "chat_template.json");
        for (const Settings* settings : {&separate, &tokenizer_}) {
            reading(settings->path, [&] {
                // One source, a table of them by name, or a list of {"name", "template"}.
                const json& templates = (*settings)["chat_template"];
                for (const auto& entry : templates.items()) {
                    const json& value = entry.value();
                    std::string name = templates.is_object() ? entry.key() : "default";
                    if (value.is_object()) name = value.at("name").get<std::string>();
                    vocabulary_.chat_templates[name] =
                        (value.is_object() ? value.at("template") : value).get<std::string>();
                }
            });
        }
        if (has("chat_template.jinja")) {
            vocabulary_.chat_templates["default"] = read_text_file(path("chat_template.jinja"), LineEnds::to_newline);
        }
        for (const std::string& name : names_in(path("additional_chat_templates"))) {
            if (!name.ends_with(".jinja") || name.starts_with('.')) continue;
            vocabulary_.chat_templates[name.substr(0, name.rfind('.'))] =
                read_text_file(path("additional_chat_templates") + "/" + name, LineEnds::to_newline);
        }
    }

    void fit(size_t rows) {
        Vocabulary& v = vocabulary_;
        if (rows == 0) {
            const json& size = model_["vocab_size"];
            if (size.is_number_unsigned()) reading(model_.path, [&] { grow(v, size.get<size_t>(), size_limit(v, 0)); });
            return;
        }
        reading(folder_, [&] { grow(v, rows, max_vocabulary_size); });
        if (v.tokens.size() == rows) return;

        // A padding token is often added to a tokenizer and not to its model.
        require(std::count(v.kinds.begin() + rows, v.kinds.end(), TokenKind::normal) == 0,
                "{}: the tokenizer has {} tokens, but the model only {}", folder_, Grouped{v.tokens.size()},
                Grouped{rows});
        log(LogLevel::warning, "warning: {}: added tokens from id {} on are not in the model, and are read as text",
            folder_, rows);
        v.tokens.resize(rows);
        v.kinds.resize(rows);
        if (!v.scores.empty()) v.scores.resize(rows);
        const auto is_cut = [&](Token token) { return token >= std::ssize(v.tokens); };
        for (Token* token : {&v.bos, &v.eos, &v.unknown, &v.padding}) {
            if (is_cut(*token)) *token = no_token;
        }
        std::erase_if(v.other_ends, is_cut);
        std::erase_if(v.matching, [&](const auto& entry) { return is_cut(entry.first); });
    }

    std::string folder_;
    Settings tokenizer_{folder_, "tokenizer_config.json"};
    Settings special_{folder_, "special_tokens_map.json"};
    Settings generation_{folder_, "generation_config.json"};
    Settings model_ = text_model_settings(folder_);
    Vocabulary vocabulary_;
    bool has_pipeline_ = false;  ///< whether there is a tokenizer.json, which outranks the settings
    bool has_template_ = false;
};

}  // namespace

Vocabulary import_vocabulary(const std::string& folder, size_t size) {
    return FolderImport(folder).run(size);
}

}  // namespace tenon::models
