#pragma once

#include <span>

#include "memmap/plan.h"

namespace tenon::memmap {

// Each takes plans that have been analysed.

/// For a terminal: each buffer, and the largest tensors alive at its peak.
std::string as_summary(std::span<const Plan> plans);

/// A picture of each buffer, one below another.
std::string as_svg(std::span<const Plan> plans);

/// A page to explore, which loads nothing else.
std::string as_html(std::span<const Plan> plans);

}  // namespace tenon::memmap
