#include "base/quoted.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/format.h"

namespace tenon {
namespace {

struct Character {
    /// 0 for a byte that starts no character.
    size_t length = 0;
    uint32_t code = 0;
};

Character first_character(std::string_view text) {
    const auto first = static_cast<unsigned char>(text[0]);
    if (first < 0x80) return {1, first};
    const size_t length = std::countl_one(first);
    if (first < 0xc2 || first > 0xf4 || length > text.size()) return {};
    uint32_t code = first & (0x7fU >> length);
    for (const char byte : text.substr(1, length - 1)) {
        if ((byte & 0xc0) != 0x80) return {};
        code = code << 6 | (byte & 0x3f);
    }
    constexpr uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? Character{length, code} : Character{};
}

bool is_printable(Character character) {
    const auto within = [&](uint32_t low, uint32_t high) { return character.code >= low && character.code <= high; };
    const bool directs_text = within(0x202a, 0x202e) || within(0x2066, 0x2069);
    return character.length > 0 && !within(0, 0x1f) && !within(0x7f, 0x9f) && !directs_text;
}

std::string escape_byte(char byte) {
    return format("\\x{:02x}", static_cast<uint8_t>(byte));
}

}  // namespace

std::string describe(Quoted quoted) {
    constexpr size_t longest = 100;
    std::string result = "'";
    std::string_view rest = quoted.text;
    while (!rest.empty() && quoted.text.size() - rest.size() < longest) {
        const Character character = first_character(rest);
        const bool shown = is_printable(character);
        result += shown ? std::string(rest.substr(0, character.length)) : escape_byte(rest[0]);
        rest.remove_prefix(shown ? character.length : 1);
    }
    return result + (rest.empty() ? "'" : "...'");
}

std::string escape_controls(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const Character character = first_character(text);
        if (is_printable(character) || text[0] == '\n' || text[0] == '\t') {
            result += text.substr(0, character.length);
        } else {
            // JSON has escaped what is below a space already.
            result += character.code < ' ' ? escape_byte(text[0]) : format("\\u{:04x}", character.code);
        }
        text.remove_prefix(std::max<size_t>(character.length, 1));
    }
    return result;
}

}  // namespace tenon
