#include "models/tokenizer/word_splitter.h"

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include "base/error.h"
#include "models/tokenizer/unicode.h"

namespace tenon::models {
namespace {

/// Each pattern is one more pass over the text.
constexpr size_t max_patterns = 64;
constexpr size_t max_pattern_bytes = size_t{1} << 16;

std::string error_text(int code) {
    PCRE2_UCHAR text[200];
    pcre2_get_error_message(code, text, sizeof text);
    return reinterpret_cast<const char*>(text);
}

std::string in_quotes(std::string_view pattern) {
    return "'" + replace_all(replace_all(pattern, "\n", "\\n"), "\r", "\\r") + "'";
}

/// Oniguruma's \w, which outside a class also takes Latin-1's superscripts and fractions.
constexpr std::string_view word_members = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";

/// For \w, \W, \b and \B outside a class.
std::string word_escape(char letter) {
    const std::string members = format(R"({}\xb2\xb3\xb9\xbc-\xbe)", word_members);
    if (letter == 'w' || letter == 'W') return format("[{}{}]", letter == 'W' ? "^" : "", members);
    return format("(?{1}(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", members, letter == 'b' ? ':' : '!');
}

/// To PCRE2 the bare name of a script also covers the punctuation that the script shares with others.
std::string property(std::string_view escape) {
    const size_t name = escape.substr(3).starts_with('^') ? 4 : 3;
    const std::string as_script = format("{}sc={}", escape.substr(0, name), escape.substr(name));
    int error = 0;
    PCRE2_SIZE offset = 0;
    const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> script(
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(as_script.data()), as_script.size(), PCRE2_UTF, &error, &offset,
                      nullptr),
        pcre2_code_free);
    return script ? as_script : std::string(escape);
}

/// Rewrites what the two dialects read differently, or refuses it.
std::string to_pcre(std::string_view pattern) {
    // On its own this is tried afresh from every space of a run, in quadratic time.
    if (pattern == R"(\s+$)") pattern = R"((?:\G|(?<!\s))\s+$)";

    std::string result = "(*LF)";
    bool in_class = false;
    for (size_t at = 0; at < pattern.size(); ++at) {
        const std::string_view rest = pattern.substr(at);
        std::string_view unit = rest.substr(0, 1);
        if (rest.starts_with("\\s") || rest.starts_with("\\S")) {
            // PCRE2's \s also takes U+180E, which has not been white space since Unicode 6.3.
            result += rest[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
            ++at;
            continue;
        }
        if (rest.starts_with("\\u") && rest.size() >= 6) {
            result += format("\\x{{{}}}", rest.substr(2, 4));
            at += 5;
            continue;
        }
        if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
            unit = rest.substr(0, std::min(rest.find('}'), rest.size() - 1) + 1);
            result += property(unit);
            at += unit.size() - 1;
            continue;
        }
        if (rest.starts_with("\\w") ||
            (!in_class && (rest.starts_with("\\W") || rest.starts_with("\\b") || rest.starts_with("\\B")))) {
            result += in_class ? std::string(word_members) : word_escape(rest[1]);
            ++at;
            continue;
        }
        if (rest[0] == '\\') {
            unit = rest.substr(0, 2);
            require(unit != "\\h" && unit != "\\H" && unit != "\\W", "the pattern {} uses {}, which is not supported",
                    in_quotes(pattern), unit);
        } else if (in_class) {
            require(rest[0] != '[' && !rest.starts_with("&&"),
                    "the pattern {} combines character classes, which is not supported", in_quotes(pattern));
            in_class = rest[0] != ']';
        } else {
            // {1,3}+ repeats a repetition in one dialect and is possessive in the other.
            require(!rest.starts_with("}+") && !rest.starts_with("{,"),
                    "the pattern {} has a form of repetition that is not supported", in_quotes(pattern));
            in_class = rest[0] == '[';
        }
        result += unit;
        at += unit.size() - 1;
    }
    return result;
}

void cut(const pcre2_code* pattern, std::string_view text, pcre2_match_data* match,
         std::vector<std::string_view>& words) {
    const auto* subject = reinterpret_cast<PCRE2_SPTR>(text.data());
    size_t done = 0;
    const auto cut_at = [&](size_t end) {
        if (end > done) words.push_back(text.substr(done, end - done));
        done = std::max(done, end);
    };
    for (size_t from = 0; from < text.size();) {
        const auto search = [&](uint32_t options) {
            // The text is known to be valid, and checking the rest of it for every word would take quadratic time.
            return pcre2_match(pattern, subject, text.size(), from, options | PCRE2_NO_UTF_CHECK, match, nullptr);
        };
        int status = search(0);
        if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);  // which backtracks on the heap
        if (status == PCRE2_ERROR_NOMATCH) break;
        if (status < 0) fail("the tokenizer's pattern cannot split this text: {}", error_text(status));

        const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match);
        cut_at(span[0]);
        cut_at(span[1]);
        from = span[1];
        if (span[0] == span[1] && from < text.size()) from += first_character(text.substr(from)).size;
    }
    cut_at(text.size());
}

}  // namespace

WordSplitter::WordSplitter(const std::vector<std::string>& patterns) {
    require(patterns.size() <= max_patterns, "the tokenizer splits text by {} patterns, and the limit is {}",
            Grouped{patterns.size()}, max_patterns);
    for (const std::string& pattern : patterns) {
        require(pattern.size() <= max_pattern_bytes, "the tokenizer has a pattern of {} bytes, and the limit is {}",
                Grouped{pattern.size()}, Grouped{max_pattern_bytes});
        const std::string source = to_pcre(pattern);
        int error = 0;
        PCRE2_SIZE offset = 0;
        pcre2_code* code =
            pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                          PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
        if (code == nullptr) fail("the pattern {} is not valid: {}", in_quotes(pattern), error_text(error));
        patterns_.emplace_back(code, pcre2_code_free);
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter gives the same result.
    }
}

std::vector<std::string_view> WordSplitter::split(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free);
    if (!match) throw std::bad_alloc();

    std::vector<std::string_view> words, pieces, finer;
    while (!text.empty()) {
        const Utf8Run run = take_utf8_run(text);
        pieces.assign(1, run.bytes);
        for (size_t i = 0; run.valid && i < patterns_.size(); ++i) {
            finer.clear();
            for (const std::string_view piece : pieces) cut(patterns_[i].get(), piece, match.get(), finer);
            pieces.swap(finer);
        }
        words.insert(words.end(), pieces.begin(), pieces.end());
    }
    return words;
}

}  // namespace tenon::models
