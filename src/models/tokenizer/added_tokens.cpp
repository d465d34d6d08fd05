#include "models/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "models/tokenizer/unicode.h"

namespace tenon::models {

AddedTokens::AddedTokens(std::vector<Entry> entries) : entries_(std::move(entries)) {
    std::erase_if(entries_, [](const Entry& entry) { return entry.spelling.empty(); });
    std::ranges::sort(entries_, {}, &Entry::spelling);
    for (const Entry& entry : entries_) first_bytes_.set(static_cast<uint8_t>(entry.spelling[0]));
}

const AddedTokens::Entry* AddedTokens::longest_at_start(std::string_view text, bool parse_special) const {
    if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
    const Entry* longest = nullptr;
    // The entries that go on after the first `at` bytes of the text are neighbours in the sorted list.
    std::span<const Entry> rest = entries_;
    for (size_t at = 0; at < text.size() && !rest.empty(); ++at) {
        const auto byte_at = [at](const Entry& entry) { return static_cast<uint8_t>(entry.spelling[at]); };
        const auto byte = static_cast<uint8_t>(text[at]);
        rest = {std::ranges::lower_bound(rest, byte, {}, byte_at), std::ranges::upper_bound(rest, byte, {}, byte_at)};
        for (; !rest.empty() && rest[0].spelling.size() == at + 1; rest = rest.subspan(1)) {
            if (parse_special || !rest[0].special) longest = rest.data();
        }
    }
    return longest;
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text, bool parse_special) const {
    std::vector<Segment> segments;
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
        const Entry* entry = longest_at_start(text.substr(at), parse_special);
        if (entry == nullptr) {
            ++at;
            continue;
        }
        const std::string_view before = text.substr(0, at);
        std::string_view plain = before.substr(done);
        at += entry->spelling.size();
        std::string_view after = text.substr(at);

        if (entry->matching & matching::whole_word) {
            if (!before.empty() && is_word_character(last_character(before).code)) continue;
            if (!after.empty() && is_word_character(first_character(after).code)) continue;
        }
        while (entry->matching & matching::strip_left && !plain.empty() && is_white_space(last_character(plain).code)) {
            plain.remove_suffix(last_character(plain).size);
        }
        while (entry->matching & matching::strip_right && !after.empty() &&
               is_white_space(first_character(after).code)) {
            after.remove_prefix(first_character(after).size);
        }
        segments.push_back({plain, entry->token});
        done = at = text.size() - after.size();
    }
    segments.push_back({text.substr(done), no_token});
    return segments;
}

}  // namespace tenon::models
