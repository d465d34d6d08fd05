#include "models/tokenizer/pre_tokenizers.h"

#include <algorithm>

#include "models/tokenizer/unicode.h"

namespace tenon::models {
namespace {

std::vector<PreTokenizer> make_table() {
    // Most patterns are alternatives drawn from one stock, spelled here exactly as in the models' tokenizer.json.
    const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
    const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)";
    const std::string symbols_and_slashes = R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)";
    const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower_word = lead + upper + "*" + lower + "+";
    const std::string upper_word = lead + upper + "+" + lower + "*";
    const std::string word = contraction + "|" + lead + R"(\p{L}+)";
    const std::string marked_word = contraction + "|" + lead + R"([\p{L}\p{M}]+)";

    const std::string llama3 = word + R"(|\p{N}{1,3})" + symbols + spaces;
    const std::string qwen2 = word + R"(|\p{N})" + symbols + spaces;
    const std::string qwen35 = marked_word + R"(|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces;
    const std::string tekken = lower_word + "|" + upper_word + R"(|\p{N})" + symbols_and_slashes + spaces;
    const std::string gpt4o =
        lower_word + contraction + "?|" + upper_word + contraction + R"(?|\p{N}{1,3})" + symbols_and_slashes + spaces;
    const std::string seed = word + R"(|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+)" + spaces;
    const std::string deepseek3 = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
                                  R"(|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)" +
                                  spaces;
    const std::string kana_and_han = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
    const std::string asian = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
    const std::string bloom = " ?[^(\\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+";
    // Letters that have a case, less the blocks that DeepSeek's long list of them leaves out.
    const std::string cased = R"(\s?[^\P{L&}\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C88}\x{2D00}-\x{2D2D})"
                              R"(\x{A790}-\x{AB68}\x{10570}-\x{105BC}\x{16E40}-\x{16E7F}\x{1D400}-\x{1DF1E}]+)";
    const std::string punctuation = "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
    const std::string line_end = R"([\r\n])";
    const std::string three_digits = "[0-9][0-9][0-9]";

    return {
        {{"gpt-2", "phi-2", "mpt", "olmo", "jais", "gigachat", "a.x-4.0", "mellum", "exaone4", "trillion",
          "granite-docling"},
         {byte_level_pattern}},
        {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
         {digit_pattern, byte_level_pattern}},
        {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2"},
         {llama3},
         /*ignore_merges=*/true,
         /*add_bos=*/true},
        {{"smaug-bpe", "dbrx", "glm4", "chatglm-bpe"}, {llama3}},
        {{"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez", "hunyuan", "kormo", "f2llmv2", "solar-open", "grok-2"},
         {qwen2}},
        {{"qwen35"}, {qwen35}},
        {{"tekken"}, {tekken}, /*ignore_merges=*/true, /*add_bos=*/true},
        {{"gpt-4o", "llama4", "kanana2", "minimax-m2"}, {gpt4o}},
        {{"seed-coder"}, {seed}},
        {{"deepseek-v3", "hunyuan-dense", "joyai-llm"}, {R"(\p{N}{1,3})", kana_and_han, deepseek3}},
        {{"deepseek-coder"}, {line_end, R"(\s?\p{L}+)", R"(\s?\p{P}+)", asian, digit_pattern}},
        {{"deepseek-llm"}, {line_end, cased, punctuation, R"(\s+$)", asian, number_pattern}},
        {{"poro-chat", "bloom", "gpt3-finnish"}, {bloom}},
        {{"viking"}, {bloom, digit_pattern}},
        {{"falcon"}, {punctuation_run_pattern, byte_level_pattern, three_digits}},
        {{"default"}, {R"([\p{P}$+<=>^~|]+)", byte_level_pattern, number_pattern, three_digits}},
    };
}

std::string with_escaped_line_ends(const std::string& pattern) {
    return replace_all(replace_all(pattern, "\r", "\\r"), "\n", "\\n");
}

}  // namespace

const std::vector<PreTokenizer>& named_pre_tokenizers() {
    static const std::vector<PreTokenizer> table = make_table();
    return table;
}

const PreTokenizer* find_pre_tokenizer(std::string_view name) {
    for (const PreTokenizer& entry : named_pre_tokenizers()) {
        if (std::ranges::count(entry.names, name) != 0) return &entry;
    }
    return nullptr;
}

bool same_patterns(const std::vector<std::string>& a, const std::vector<std::string>& b) {
    return std::ranges::equal(a, b, {}, with_escaped_line_ends, with_escaped_line_ends);
}

}  // namespace tenon::models
