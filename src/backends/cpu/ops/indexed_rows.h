#pragma once

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {

/// The row of `table` that `indices`, repeated along its last two axes, names for this row. Throws if there is none.
std::byte* indexed_row(std::string_view op, const View& table, const View& indices, const RowIndex& row);

}  // namespace tenon::cpu
