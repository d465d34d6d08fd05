#include "models/tokenizer/stream_decoder.h"

#include "models/tokenizer/unicode.h"

namespace tenon::models {

std::string StreamDecoder::push(Token token) {
    constexpr std::string_view replacement = "\xEF\xBF\xBD";
    std::string text;
    for (const char byte : tokenizer_->piece(token, show_special_)) {
        held_ += byte;
        if (held_.size() > 1 && !first_character(held_).valid() && !is_unfinished_character(held_)) {
            // This byte broke off a character, and may itself start the next.
            text += replacement;
            held_.assign(1, byte);
        }
        const bool whole = first_character(held_).valid();
        if (!whole && is_unfinished_character(held_)) continue;
        text += whole ? std::string_view(held_) : replacement;
        held_.clear();
    }
    return text;
}

}  // namespace tenon::models
