#pragma once

#include "memmap/run.h"

namespace tenon::memmap {

/// For a terminal: where each process's memory went; then each buffer, and the largest tensors alive at its peak. Of a
/// whole run it has the first plan only.
std::string as_summary(const Run& run);

/// A picture of each buffer of the same plans, one below another.
std::string as_svg(const Run& run);

/// A page to explore, which loads nothing else.
std::string as_html(const Run& run);

/// The picture or the page, by a file's ending. Null for any other.
using Writer = std::string (*)(const Run&);
Writer writer_for(const std::string& path);

}  // namespace tenon::memmap
