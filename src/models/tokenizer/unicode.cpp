#include "models/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

namespace tenon::models {
namespace {

bool is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

int combining_class(int32_t code) {
    return utf8proc_get_property(code)->combining_class;
}

// utf8proc_map would do all of this, but it orders combining marks in quadratic time.
void append_composed(std::string_view text, std::string& result) {
    constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    std::vector<int32_t> codes;
    while (!text.empty()) {
        const Character character = first_character(text);
        text.remove_prefix(character.size);
        int32_t parts[4];  // No canonical decomposition is longer.
        const auto count = utf8proc_decompose_char(character.code, parts, 4, options, nullptr);
        codes.insert(codes.end(), parts, parts + std::clamp<utf8proc_ssize_t>(count, 0, 4));
    }
    for (auto marks = codes.begin(); marks != codes.end();) {
        marks = std::find_if(marks, codes.end(), combining_class);
        const auto end = std::find_if_not(marks, codes.end(), combining_class);
        std::stable_sort(marks, end, [](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
        marks = end;
    }
    // U+11A7 joins nothing, but utf8proc 2.8 swallows it after a Hangul syllable, so a new stretch starts there.
    for (auto start = codes.begin(); start != codes.end();) {
        const auto end = std::find(start + 1, codes.end(), 0x11A7);
        std::vector<int32_t> stretch(start, end);
        stretch.push_back(0);  // The UTF-8 is written in place, with a terminator.
        const auto size = utf8proc_reencode(stretch.data(), end - start, options);
        result.append(reinterpret_cast<const char*>(stretch.data()), size);
        start = end;
    }
}

}  // namespace

Character first_character(std::string_view text) {
    if (static_cast<uint8_t>(text[0]) < 0x80) return {text[0], 1};
    int32_t code = -1;
    const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    return size > 0 ? Character{code, static_cast<size_t>(size)} : Character{-1, 1};
}

Character last_character(std::string_view text) {
    size_t size = 1;
    while (size < 4 && size < text.size() && is_continuation(text[text.size() - size])) ++size;
    const Character character = first_character(text.substr(text.size() - size));
    return character.size == size ? character : Character{-1, 1};
}

Utf8Run take_utf8_run(std::string_view& text) {
    const bool valid = first_character(text).valid();
    size_t size = 0;
    while (size < text.size()) {
        const Character character = first_character(text.substr(size));
        if (character.valid() != valid) break;
        size += character.size;
    }
    const Utf8Run run{text.substr(0, size), valid};
    text.remove_prefix(size);
    return run;
}

bool is_unfinished_character(std::string_view bytes) {
    if (bytes.size() > 3) return false;
    // Every lead byte allows the lowest or the highest continuation byte after it.
    return std::ranges::any_of(std::string_view("\x80\xBF"), [&](char filler) {
        return first_character(std::string(bytes).append(3, filler)).size > bytes.size();
    });
}

bool is_white_space(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
           code == 0x200C || code == 0x200D;
}

std::string compose(std::string_view text) {
    // Nothing below U+0300, whose first byte is 0xCC, combines or decomposes for good.
    if (std::ranges::all_of(text, [](char byte) { return static_cast<uint8_t>(byte) < 0xCC; })) {
        return std::string(text);
    }
    std::string result;
    while (!text.empty()) {
        const Utf8Run run = take_utf8_run(text);
        if (run.valid) {
            append_composed(run.bytes, result);
        } else {
            result += run.bytes;
        }
    }
    return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
        result.append(text.substr(0, at)).append(to);
        text.remove_prefix(at + from.size());
    }
    return result.append(text);
}

}  // namespace tenon::models
