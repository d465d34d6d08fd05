#pragma once

#include <array>

#include "memmap/csv.h"

namespace tenon::memmap {

/// The columns that a map is drawn from. Those up to `size` are required.
enum class Column {
    tensor_id,
    tensor_view_src_id,
    tensor_name,
    buffer_id,
    buffer_name,
    offset,
    size,
    op,
    type,
    shape,
    first_use,
    last_use,
    storage,
    scratch_offset,
    scratch_size,
};
inline constexpr size_t column_count = static_cast<size_t>(Column::scratch_size) + 1;

/// The cells of an exported file, by row and column, however a spreadsheet has arranged and formatted them.
class Table {
public:
    Table(std::string_view text, std::string name);

    size_t rows() const { return records_.size(); }
    bool has(Column column) const { return position(column).has_value(); }

    /// Without spaces around it. Empty if there is no such column.
    std::string_view text(size_t row, Column column) const;
    /// Without the apostrophe that keeps it from being a formula.
    std::string_view tensor_name(size_t row) const;
    /// Empty for a null pointer.
    std::string_view id(size_t row, Column column) const;
    uint64_t count(size_t row, Column column);

    /// Whether `count` has met a number whose last digits are lost.
    bool rounded() const { return rounded_; }

    /// Throws an Error that gives the file, the line and the cell.
    [[noreturn]] void refuse(size_t row, Column column, std::string_view expected) const;

private:
    std::optional<size_t> position(Column column) const { return positions_[static_cast<size_t>(column)]; }
    CsvReader read_header(std::string_view text);
    void rejoin_name(std::vector<std::string>& fields, char delimiter) const;

    std::string name_;
    std::array<std::optional<size_t>, column_count> positions_;
    size_t width_ = 0;
    std::vector<Record> records_;
    bool rounded_ = false;
};

}  // namespace tenon::memmap
