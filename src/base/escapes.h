#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string_view>

// This needs no heap and no C++ library, so it also serves when memory has run out, and inside the dynamic loader.
namespace tenon::escapes {

struct Character {
    /// 0 for a byte that starts no character.
    size_t length = 0;
    uint32_t code = 0;
};

inline Character first_character(std::string_view text) {
    const auto first = static_cast<unsigned char>(text[0]);
    if (first < 0x80) return {1, first};
    const size_t length = std::countl_one(first);
    if (first < 0xc2 || first > 0xf4 || length > text.size()) return {};
    uint32_t code = first & (0x7fU >> length);
    for (const char byte : std::string_view(text.data() + 1, length - 1)) {
        if ((byte & 0xc0) != 0x80) return {};
        code = code << 6 | (byte & 0x3f);
    }
    constexpr uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? Character{length, code} : Character{};
}

inline bool is_printable(Character character) {
    const auto within = [&](uint32_t low, uint32_t high) { return character.code >= low && character.code <= high; };
    const bool directs_text = within(0x202a, 0x202e) || within(0x2066, 0x2069);
    return character.length > 0 && !within(0, 0x1f) && !within(0x7f, 0x9f) && !directs_text;
}

/// `escape_controls` of quoted.h, which gives its result to `put` piece by piece.
template <class Put>
void write(std::string_view text, Put put) {
    while (!text.empty()) {
        const Character character = first_character(text);
        if (is_printable(character) || text[0] == '\n' || text[0] == '\t') {
            put(std::string_view(text.data(), character.length));
        } else {
            // JSON has escaped what is below a space already.
            char escape[16];
            const int length = character.code < ' ' ? std::snprintf(escape, sizeof escape, "\\x%02x",
                                                                    static_cast<unsigned char>(text[0]))
                                                    : std::snprintf(escape, sizeof escape, "\\u%04x", character.code);
            put(std::string_view(escape, length));
        }
        text.remove_prefix(std::max<size_t>(character.length, 1));
    }
}

}  // namespace tenon::escapes
