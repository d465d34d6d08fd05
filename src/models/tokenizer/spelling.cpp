#include "models/tokenizer/spelling.h"

#include <array>
#include <charconv>

#include "base/format.h"
#include "models/tokenizer/unicode.h"

namespace tenon::models {
namespace {

/// Visible Latin-1 characters stand for themselves. The other 68 bytes take the code points from U+0100, in order.
struct ByteAlphabet {
    std::array<int16_t, 256> code_of{};
    std::array<int16_t, 256 + 68> byte_of{};

    constexpr ByteAlphabet() {
        byte_of.fill(-1);
        int16_t spare = 0x100;
        for (int16_t byte = 0; byte < 256; ++byte) {
            const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
            code_of[byte] = visible ? byte : spare++;
            byte_of[code_of[byte]] = byte;
        }
    }
};
constexpr ByteAlphabet alphabet;

}  // namespace

std::string spell_bytes(std::string_view bytes) {
    std::string name;
    for (const char byte : bytes) {
        const int code = alphabet.code_of[static_cast<uint8_t>(byte)];
        if (code >= 0x80) name += static_cast<char>(0xC0 | code >> 6);
        name += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
    }
    return name;
}

std::string unspell_bytes(std::string_view name) {
    std::string bytes;
    for (size_t at = 0; at < name.size();) {
        const auto [code, size] = first_character(name.substr(at));
        if (code < 0 || code >= std::ssize(alphabet.byte_of) || alphabet.byte_of[code] < 0) return std::string(name);
        bytes += static_cast<char>(alphabet.byte_of[code]);
        at += size;
    }
    return bytes;
}

std::optional<uint8_t> parse_byte_token(std::string_view name) {
    if (name.size() != 6 || !name.starts_with("<0x") || name[5] != '>') return std::nullopt;
    uint8_t byte = 0;
    if (std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5]) return std::nullopt;
    return byte;
}

std::string placeholder_name(size_t id) {
    return format("[PAD{}]", id);
}

}  // namespace tenon::models
