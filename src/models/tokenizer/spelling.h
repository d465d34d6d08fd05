#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon::models {

// How vocabularies write bytes in the names of their tokens.

/// SentencePiece writes a space as U+2581.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

/// Byte-level BPE writes each byte as a visible character: a space is U+0120.
std::string spell_bytes(std::string_view bytes);

/// The reverse. A name with characters that stand for no byte is returned as it is.
std::string unspell_bytes(std::string_view name);

/// The byte that SentencePiece's <0xNN> stands for.
std::optional<uint8_t> parse_byte_token(std::string_view name);

/// A name for an id that the tokenizer does not use. llama.cpp needs all names to differ.
std::string placeholder_name(size_t id);

}  // namespace tenon::models
