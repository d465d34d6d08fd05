#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::memmap {

struct Record {
    size_t line;
    std::vector<std::string> fields;  ///< without the blank ones at the end
};

/// Splits text as RFC 4180 says, except that a quote which encloses no whole field is an ordinary character, because
/// ggml does not quote names. Lines end with LF, CRLF or CR.
class CsvReader {
public:
    CsvReader(std::string_view text, char delimiter, size_t line) : rest_(text), delimiter_(delimiter), line_(line) {}

    /// The next record that is not blank.
    std::optional<Record> next();

    char delimiter() const { return delimiter_; }

private:
    bool ends_field(char c) const { return c == delimiter_ || c == '\n' || c == '\r'; }
    std::optional<std::string> quoted_field();
    std::string plain_field();

    std::string_view rest_;
    char delimiter_;
    size_t line_;
};

/// Without spaces at either end, the non-breaking ones included.
std::string_view trimmed(std::string_view text);

struct Count {
    uint64_t value;
    bool rounded;  ///< an exponent stands for digits that were not written
};

/// A whole number below 2^53 as a spreadsheet in any locale shows it: 1048576, 1,048,576, 1.048.576, 1 048 576,00 or
/// 1.05E+06. Three digits after a mark are thousands, so 4096.000 is refused, and with it any column that has 512.000
/// for 512.
std::optional<Count> parse_count(std::string_view text);

}  // namespace tenon::memmap
