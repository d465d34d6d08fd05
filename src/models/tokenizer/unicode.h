#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::models {

struct Character {
    int32_t code;  ///< negative for a byte that starts no valid character
    size_t size;   ///< in bytes, at least 1

    bool valid() const { return code >= 0; }
};

/// The text must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

struct Utf8Run {
    std::string_view bytes;
    bool valid;
};

/// Removes from `text` its longest start that is all valid UTF-8, or all invalid.
Utf8Run take_utf8_run(std::string_view& text);

/// Whether more bytes could turn these into one valid character.
bool is_unfinished_character(std::string_view bytes);

bool is_white_space(int32_t code);
bool is_word_character(int32_t code);

/// Unicode's NFC. Invalid bytes stay as they are.
std::string compose(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace tenon::models
