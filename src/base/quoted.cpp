#include "base/quoted.h"

#include "base/escapes.h"
#include "base/format.h"

namespace tenon {

std::string describe(Quoted quoted) {
    constexpr size_t longest = 100;
    std::string result = "'";
    std::string_view rest = quoted.text;
    while (!rest.empty() && quoted.text.size() - rest.size() < longest) {
        const escapes::Character character = escapes::first_character(rest);
        const bool shown = escapes::is_printable(character);
        result +=
            shown ? std::string(rest.substr(0, character.length)) : format("\\x{:02x}", static_cast<uint8_t>(rest[0]));
        rest.remove_prefix(shown ? character.length : 1);
    }
    return result + (rest.empty() ? "'" : "...'");
}

std::string escape_controls(std::string_view text) {
    std::string result;
    escapes::write(text, [&](std::string_view piece) { result += piece; });
    return result;
}

}  // namespace tenon
