#include "memmap/csv.h"

#include <algorithm>
#include <charconv>

namespace tenon::memmap {
namespace {

/// The page's numbers are doubles.
constexpr uint64_t count_limit = uint64_t{1} << 53;

constexpr std::string_view spaces[] = {" ", "\t", "\u00A0", "\u202F", "\u2009"};
constexpr std::string_view thousands_marks[] = {",", ".", "'", "\u2019", " ", "\u00A0", "\u202F", "\u2009"};

std::optional<uint64_t> parse_digits(std::string_view digits) {
    uint64_t value = 0;
    const char* end = digits.data() + digits.size();
    const auto [stop, problem] = std::from_chars(digits.data(), end, value);
    if (problem != std::errc() || stop != end || value >= count_limit) return std::nullopt;
    return value;
}

/// Digits, perhaps in groups. Only the last group must have three, since India writes 10,48,576.
std::optional<uint64_t> parse_grouped(std::string_view text) {
    const size_t first = text.find_first_not_of("0123456789");
    if (first == std::string_view::npos) return parse_digits(text);
    if (first == 0 || first > 3 || text[0] == '0') return std::nullopt;
    for (const std::string_view mark : thousands_marks) {
        std::string digits(text.substr(0, first));
        for (std::string_view rest = text.substr(first); rest.starts_with(mark);) {
            rest.remove_prefix(mark.size());
            if (rest.size() == 3) return parse_digits(digits.append(rest));
            const size_t length = rest.find(mark);
            if (length != 2 && length != 3) break;
            digits += rest.substr(0, length);
            rest.remove_prefix(length);
        }
    }
    return std::nullopt;
}

std::optional<Count> parse_scientific(std::string_view mantissa, std::string_view exponent) {
    if (exponent.starts_with('+')) exponent.remove_prefix(1);
    const std::optional<uint64_t> power = parse_digits(exponent);
    if (!power || *power > 16 || mantissa.empty()) return std::nullopt;

    std::string digits(mantissa);
    const size_t point = std::min(digits.find_first_of(".,"), digits.size());
    digits.erase(point, 1);
    const size_t whole = point + *power;
    if (digits.find_first_not_of('0', whole) != std::string::npos) return std::nullopt;
    const bool padded = digits.size() < whole;
    digits.resize(whole, '0');
    const std::optional<uint64_t> value = parse_digits(digits);
    return value ? std::optional(Count{*value, padded}) : std::nullopt;
}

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
    if (const size_t e = text.find_first_of("eE"); e != std::string_view::npos) {
        return parse_scientific(text.substr(0, e), text.substr(e + 1));
    }
    std::optional<uint64_t> value = parse_grouped(text);
    const size_t point = text.find_last_not_of('0');
    if (!value && point != std::string_view::npos && (text[point] == '.' || text[point] == ',')) {
        value = parse_grouped(text.substr(0, point));
    }
    return value ? std::optional(Count{*value, false}) : std::nullopt;
}

}  // namespace tenon::memmap
