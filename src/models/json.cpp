#include "models/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"

namespace tenon::models {
namespace {

using namespace std::string_view_literals;

/// Copying or comparing a value recurses.
constexpr int max_depth = 200;
constexpr uint64_t max_values = uint64_t{1} << 25;

/// The length of the string literal, comment or single character that starts `text`.
size_t piece_length(std::string_view text) {
    size_t end = 0;
    if (text[0] == '"') {
        for (end = 1; end < text.size() && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
    } else if (text.starts_with("//")) {
        end = text.find_first_of("\r\n\0"sv);
    } else if (text.starts_with("/*")) {
        end = std::min(text.find("*/", 2), text.size()) + 1;
    }
    return std::min(end, text.size() - 1) + 1;
}

/// The length of the number that Python writes and JSON lacks, if `text` starts with one. It becomes a string, since
/// null would pass for a key that is absent.
size_t non_finite_length(std::string_view text) {
    for (const std::string_view word : {"NaN"sv, "Infinity"sv, "-Infinity"sv}) {
        if (text[0] == word[0] && text.starts_with(word)) return word.size();
    }
    return 0;
}

std::string checked_and_mended(std::string_view text, const std::string& name) {
    std::string mended;
    mended.reserve(text.size());
    int depth = 0;
    uint64_t values = 0;
    size_t copied = 0;
    for (size_t at = 0; at < text.size();) {
        const std::string_view rest = text.substr(at);
        const bool opens = rest[0] == '[' || rest[0] == '{';
        depth += int{opens} - int{rest[0] == ']' || rest[0] == '}'};
        values += opens || rest[0] == ',';
        require(depth <= max_depth, "{} is nested more than {} levels deep", name, max_depth);
        require(values <= max_values, "{} has more than {} values", name, Grouped{max_values});
        if (const size_t length = non_finite_length(rest)) {
            mended.append(text, copied, at - copied).append(1, '"').append(rest, 0, length).append(1, '"');
            copied = at += length;
        } else {
            at += piece_length(rest);
        }
    }
    return std::move(mended.append(text, copied));
}

}  // namespace

nlohmann::json parse_json(std::string text, const std::string& name) {
    text = checked_and_mended(text, name);
    try {
        return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    } catch (const nlohmann::json::exception& error) {
        const auto* const syntax = dynamic_cast<const nlohmann::json::parse_error*>(&error);
        require(syntax == nullptr || syntax->byte <= text.size(),
                "{} is not valid JSON: it is cut short. Download it again.", name);
        // The message quotes the input, without a bound.
        fail("{} is not valid JSON: {}", name, std::string_view(error.what()).substr(0, 200));
    }
}

}  // namespace tenon::models
