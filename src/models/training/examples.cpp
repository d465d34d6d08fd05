#include "models/training/examples.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "models/hub/text_file.h"
#include "models/tokenizer/unicode.h"

namespace tenon::models {
namespace {

using nlohmann::json;

constexpr std::string_view blanks = " \t\n";

std::vector<Token> opening_of(const Tokenizer& tokenizer) {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    return vocabulary.add_bos && vocabulary.bos != no_token ? std::vector{vocabulary.bos} : std::vector<Token>{};
}

/// With the opening token once, even if the text spells it out.
std::vector<Token> encode(const Tokenizer& tokenizer, std::string_view text) {
    std::vector<Token> tokens = tokenizer.encode(text, {.add_special = false});
    const std::vector<Token> opening = opening_of(tokenizer);
    if (!opening.empty() && (tokens.empty() || tokens[0] != opening[0])) tokens.insert(tokens.begin(), opening[0]);
    return tokens;
}

void end_text(const Tokenizer& tokenizer, std::vector<Token>& tokens) {
    const Token end = tokenizer.vocabulary().eos;
    if (end != no_token && !tokens.empty() && !tokenizer.ends_generation(tokens.back())) tokens.push_back(end);
}

/// Each piece opens as a text does, and every token is a target in one of them.
void add_pieces(const std::vector<Token>& tokens, const Tokenizer& tokenizer, int64_t longest,
                std::vector<Example>& examples) {
    const std::vector<Token> opening = opening_of(tokenizer);
    for (int64_t first = 1; first < std::ssize(tokens); first += longest) {
        Example& piece = examples.emplace_back(Example{{opening.empty() ? tokens[first - 1] : opening[0]}});
        piece.tokens.insert(piece.tokens.end(), tokens.begin() + first,
                            tokens.begin() + std::min(first + longest, std::ssize(tokens)));
    }
}

const std::string& text_at(const json& record, const char* key) {
    require(record.contains(key),
            "it has no \"{}\". A line is {{\"prompt\": ..., \"completion\": ...}} or {{\"text\": ...}}.", key);
    require(record[key].is_string(), "its \"{}\" must be a string, not {}", key, record[key].type_name());
    return record[key].get_ref<const std::string&>();
}

void add_record(std::string_view line, const Tokenizer& tokenizer, int64_t longest, std::vector<Example>& examples) {
    json record;
    try {
        record = json::parse(line);
    } catch (const json::parse_error& error) {
        fail("it is not valid JSON at column {}. JSON Lines has one whole object on each line.",
             std::min(error.byte, line.size()));
    } catch (const json::out_of_range&) {
        fail("it has a number that is too large");
    }
    require(record.is_object(), "it must be one object, not {}", record.type_name());
    if (record.contains("text") && !record.contains("prompt") && !record.contains("completion")) {
        std::vector<Token> tokens = encode(tokenizer, text_at(record, "text"));
        end_text(tokenizer, tokens);
        return add_pieces(tokens, tokenizer, longest, examples);
    }
    const std::string& prompt = text_at(record, "prompt");
    const std::string& completion = text_at(record, "completion");
    require(!completion.empty(), "its \"completion\" is empty");
    // A token may span the join, and then counts as the completion's.
    Example example{encode(tokenizer, prompt + completion)};
    const auto shared = std::ranges::mismatch(example.tokens, encode(tokenizer, prompt)).in1 - example.tokens.begin();
    example.first_target = std::max<int64_t>(shared, 1);
    end_text(tokenizer, example.tokens);
    require(example.length() >= example.first_target, "it leaves no token to predict");
    require(example.length() <= longest, "it has {0} tokens, and a step takes {1}. Shorten it, or give -c {0}.",
            example.length(), longest);
    examples.push_back(std::move(example));
}

/// By its name or, since editors add .txt and pipes have none, by how it starts.
bool is_json_lines(const std::string& path, std::string_view text) {
    std::string extension = std::filesystem::path(path).extension();
    std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
    if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
    const size_t start = text.find_first_not_of(blanks);
    if (start == std::string_view::npos || text[start] != '{') return false;
    const size_t key = text.find_first_not_of(blanks, start + 1);
    return key != std::string_view::npos && text[key] == '"';
}

}  // namespace

std::vector<Example> read_examples(const std::string& path, const Tokenizer& tokenizer, int64_t longest) {
    const std::string whole = read_text_file(path, LineEnds::to_newline);
    const std::string_view text = whole;
    const std::string name = path == "-" ? "stdin" : path;
    require(!text.starts_with("{\\rtf"), "{} is rich text (RTF). Save it as plain text.", name);
    const bool has_records = is_json_lines(path, text);
    std::vector<Example> examples;
    for (size_t start = 0, number = 1; start < text.size(); ++number) {
        const std::string_view line = text.substr(start, text.find('\n', start) - start);
        start += line.size() + 1;
        try {
            for (std::string_view rest = line; !rest.empty();)
                require(take_utf8_run(rest).valid, "it is not UTF-8. Save the file as UTF-8.");
            if (has_records && line.find_first_not_of(blanks) != std::string_view::npos)
                add_record(line, tokenizer, longest, examples);
        } catch (const Error& error) {
            fail("{}, line {}: {}", name, number, error.what());
        }
    }
    if (!has_records) add_pieces(encode(tokenizer, text), tokenizer, longest, examples);
    require(!examples.empty(), "{} has nothing to learn from", name);
    return examples;
}

}  // namespace tenon::models
