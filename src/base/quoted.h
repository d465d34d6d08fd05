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

}  // namespace tenon
