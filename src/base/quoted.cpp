#include "base/quoted.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/format.h"

namespace tenon {
namespace {

/// The length of the UTF-8 character that starts the text, or 0 for a control character or a stray byte.
size_t printable_length(std::string_view text) {
    const auto first = static_cast<unsigned char>(text[0]);
    if (first < 0x80) return first >= 0x20 && first != 0x7f ? 1 : 0;
    const size_t length = std::countl_one(first);
    if (first < 0xc2 || first > 0xf4 || length > text.size()) return 0;
    uint32_t code = first & (0x7fU >> length);
    for (const char byte : text.substr(1, length - 1)) {
        if ((byte & 0xc0) != 0x80) return 0;
        code = code << 6 | (byte & 0x3f);
    }
    constexpr uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string describe(Quoted quoted) {
    constexpr size_t longest = 100;
    std::string result = "'";
    std::string_view rest = quoted.text;
    while (!rest.empty() && quoted.text.size() - rest.size() < longest) {
        const size_t length = printable_length(rest);
        result += length > 0 ? std::string(rest.substr(0, length)) : format("\\x{:02x}", static_cast<uint8_t>(rest[0]));
        rest.remove_prefix(std::max<size_t>(length, 1));
    }
    return result + (rest.empty() ? "'" : "...'");
}

}  // namespace tenon
