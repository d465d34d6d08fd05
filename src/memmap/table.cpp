#include "memmap/table.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "memmap/names.h"

namespace tenon::memmap {
namespace {

constexpr std::array<std::string_view, column_count> column_names = {"tensor_id",   "tensor_view_src_id",
                                                                     "tensor_name", "buffer_id",
                                                                     "buffer_name", "offset",
                                                                     "size",        "op",
                                                                     "type",        "shape",
                                                                     "first_use",   "last_use",
                                                                     "storage",     "scratch_offset",
                                                                     "scratch_size"};

/// The header must lie within this many bytes. A title may come before it.
constexpr size_t most_opening_bytes = 4096;

std::optional<size_t> column_named(std::string_view heading) {
    std::string name(trimmed(heading));
    for (char& c : name) c = c == ' ' || c == '-' ? '_' : static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    const auto* found = std::ranges::find(column_names, name);
    return found == column_names.end() ? std::nullopt : std::optional<size_t>(found - column_names.begin());
}

/// As %p prints one with glibc, on macOS or on Windows.
bool is_pointer(std::string_view text) {
    return text == "(nil)" || text.starts_with("0x") ||
           (text.size() == 16 && text.find_first_not_of("0123456789ABCDEF") == std::string_view::npos);
}

}  // namespace

Table::Table(std::string_view text, std::string name) : name_(std::move(name)) {
    CsvReader reader = read_header(text);
    for (size_t column = 0; column <= static_cast<size_t>(Column::size); ++column) {
        require(positions_[column].has_value(), "{} has no column '{}'", name_, column_names[column]);
    }
    while (std::optional<Record> record = reader.next()) {
        rejoin_name(record->fields, reader.delimiter());
        records_.push_back(std::move(*record));
    }
}

CsvReader Table::read_header(std::string_view text) {
    require(!text.empty(), "{} is empty", name_);
    require(!text.starts_with("PK\3\4"), "{} is a workbook or an archive; save it as CSV", name_);
    // The header shows the delimiter: it is what follows a heading.
    static const std::regex heading(R"((?:tensor|buffer)[ _-]id[ "]*([,;\t|]))", std::regex::icase);
    std::cmatch found;
    require(std::regex_search(text.data(), text.data() + std::min(text.size(), most_opening_bytes), found, heading),
            "{} is not a table of allocations: it has no header such as tensor_id,tensor_view_src_id,...", name_);
    const std::string_view title = text.substr(0, text.find_last_of("\r\n", found.position()) + 1);
    const auto title_lines = std::max(std::ranges::count(title, '\n'), std::ranges::count(title, '\r'));
    CsvReader reader(text.substr(title.size()), *found[1].first, title_lines + 1);

    const std::vector<std::string> headings = reader.next().value_or(Record()).fields;
    width_ = headings.size();
    for (size_t at = 0; at < width_; ++at) {
        const std::optional<size_t> column = column_named(headings[at]);
        if (!column) continue;
        require(!positions_[*column], "{} has two columns named '{}'", name_, column_names[*column]);
        positions_[*column] = at;
    }
    return reader;
}

/// ggml does not quote names, so one with commas spills into the next fields. The buffer's id shows where it ends.
void Table::rejoin_name(std::vector<std::string>& fields, char delimiter) const {
    const size_t name = *position(Column::tensor_name);
    const size_t buffer = *position(Column::buffer_id);
    if (fields.size() <= width_ || buffer < name) return;
    size_t spilt = fields.size() - width_;
    while (spilt > 0 && !is_pointer(trimmed(fields[buffer + spilt]))) --spilt;
    for (size_t i = 1; i <= spilt; ++i) fields[name] += delimiter + fields[name + i];
    fields.erase(fields.begin() + name + 1, fields.begin() + name + 1 + spilt);
}

std::string_view Table::text(size_t row, Column column) const {
    const std::vector<std::string>& fields = records_[row].fields;
    const size_t at = position(column).value_or(fields.size());
    return at < fields.size() ? trimmed(fields[at]) : "";
}

std::string_view Table::tensor_name(size_t row) const {
    const std::string_view name = text(row, Column::tensor_name);
    return name.substr(name.starts_with('\'') && name.find_first_of("=+-@\t\r'", 1) == 1 ? 1 : 0);
}

std::string_view Table::id(size_t row, Column column) const {
    const std::string_view pointer = text(row, column);
    if (!pointer.empty() && !is_pointer(pointer)) refuse(row, column, "a pointer");
    return pointer == "(nil)" || pointer.find_first_not_of("0x") == std::string_view::npos ? "" : pointer;
}

uint64_t Table::count(size_t row, Column column) {
    const std::optional<Count> parsed = parse_count(text(row, column));
    if (!parsed) refuse(row, column, "a whole number from 0 to 2^53, without decimals");
    rounded_ |= parsed->rounded;
    return parsed->value;
}

void Table::refuse(size_t row, Column column, std::string_view expected) const {
    const std::string_view cell = text(row, column);
    fail("{}, line {}: {} is {}, but should be {}", name_, records_[row].line,
         column_names[static_cast<size_t>(column)],
         cell.empty() ? "missing" : format("'{}'", printable(cell.substr(0, 40))), expected);
}

}  // namespace tenon::memmap
