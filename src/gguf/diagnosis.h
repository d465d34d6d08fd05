#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Says why a file cannot be read, and what to do about it. Each result continues a sentence that the file's name
// begins.
namespace tenon::gguf {

/// How many leading bytes `identify` looks at.
inline constexpr size_t identifying_bytes = 512;

/// What a file without GGUF's magic number really is.
std::string identify(std::string_view start);

/// What is wrong with a version that is not read.
std::string explain_version(uint32_t version);

/// What is wrong with a type number that is not in the type table.
std::string explain_tensor_type(std::string_view tensor, uint32_t id);

/// Text from a file, made fit for a one-line message: quoted, shortened, and with control characters escaped.
struct Quoted {
    std::string_view text;
};
std::string describe(Quoted quoted);

}  // namespace tenon::gguf
