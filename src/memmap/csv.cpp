#include "memmap/csv.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <regex>

namespace tenon::memmap {
namespace {

/// The page's numbers are doubles.
constexpr double count_limit = 0x1p53;

constexpr std::string_view spaces[] = {" ", "\t", "\u00A0", "\u202F", "\u2009"};

}  // namespace

std::optional<Record> CsvReader::next() {
    while (!rest_.empty()) {
        Record record = {line_, {}};
        for (bool more = true; more;) {
            std::optional<std::string> quoted = quoted_field();
            record.fields.push_back(quoted ? std::move(*quoted) : plain_field());
            more = rest_.starts_with(delimiter_);
            rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
        }
        ++line_;
        while (!record.fields.empty() && trimmed(record.fields.back()).empty()) record.fields.pop_back();
        if (!record.fields.empty()) return record;
    }
    return std::nullopt;
}

std::optional<std::string> CsvReader::quoted_field() {
    if (!rest_.starts_with('"')) return std::nullopt;
    std::string field;
    for (size_t at = 1; at < rest_.size(); ++at) {
        if (rest_[at] == '"') {
            if (++at == rest_.size() || ends_field(rest_[at])) {
                rest_.remove_prefix(at);
                line_ += std::ranges::count(field, '\n');
                return field;
            }
            if (rest_[at] != '"') break;
        }
        field += rest_[at];
    }
    return std::nullopt;
}

std::string CsvReader::plain_field() {
    size_t length = 0;
    while (length < rest_.size() && !ends_field(rest_[length])) ++length;
    std::string field(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return field;
}

std::string_view trimmed(std::string_view text) {
    for (size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view space : spaces) {
            if (text.starts_with(space)) text.remove_prefix(space.size());
            if (text.ends_with(space)) text.remove_suffix(space.size());
        }
    }
    return text;
}

std::optional<Count> parse_count(std::string_view text) {
    // Only the last group must have three digits, since India writes 10,48,576.
    static const std::regex grouped(
        "([1-9]\\d{0,2}([,.' ]|\u2019|\u00A0|\u202F|\u2009)(?:\\d{2,3}\\2)*\\d{3})(?:[.,]00?)?");
    static const std::regex plain(R"(\d+(?:[.,]00?)?|(\d[.,]?\d*[eE]\+?\d+))");
    constexpr size_t longest = 40;
    if (text.size() > longest) return std::nullopt;
    std::string number(text);
    bool rounded = false;
    if (std::smatch parts; std::regex_match(number, parts, plain)) {
        rounded = parts[1].matched;
        std::ranges::replace(number, ',', '.');
    } else if (std::regex_match(number, parts, grouped)) {
        number = parts.str(1);
        std::erase_if(number, [](char c) { return c < '0' || c > '9'; });
    } else {
        return std::nullopt;
    }
    double value = 0;
    const auto problem = std::from_chars(number.data(), number.data() + number.size(), value).ec;
    if (problem != std::errc() || value != std::floor(value) || value >= count_limit) return std::nullopt;
    const auto count = static_cast<uint64_t>(value);
    const auto written =
        std::ranges::count_if(number.substr(0, number.find_first_of("eE")), [](char c) { return c != '.'; });
    return Count{count, rounded && written < std::ssize(std::to_string(count))};
}

}  // namespace tenon::memmap
