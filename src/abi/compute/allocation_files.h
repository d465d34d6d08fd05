#pragma once

#include "abi/compute/arena.h"

namespace tenon::abi {

/// Null unless the variable TENON_MAP is set.
const char* map_folder();

/// Writes STEM0.ENDING in that folder, or the first such name from `number` on that is free, and returns its number.
/// Other processes may share the folder, so no file is ever replaced.
int write_numbered_file(const char* stem, int number, const char* ending, const std::string& text);

/// If the variable TENON_MAP names a folder, writes the plan there as the next allocsN.csv, unless the process has
/// written one like it. Returns that file's N. A failure is only logged.
std::optional<int> map_if_asked(const ggml_cgraph& graph, const PlannedGraph& plan, const Arenas& arenas);

}  // namespace tenon::abi
