#pragma once

#include <string>
#include <string_view>

namespace tenon {

/// Text from a file, made fit for a one-line message: quoted, shortened, and with control characters and bytes
/// that are not UTF-8 escaped.
struct Quoted {
    std::string_view text;
};
std::string describe(Quoted quoted);

/// Text that cannot act on a terminal: control characters but for tab and newline, the marks that reverse the direction
/// of text, and bytes that are not UTF-8 become escapes. A JSON document keeps its meaning.
std::string escape_controls(std::string_view text);

}  // namespace tenon
