#pragma once

#include "abi/compute/arena.h"

namespace tenon::abi {

/// If the variable TENON_MAP names a folder, writes the plan there as the next allocsN.csv, unless the process has
/// written one like it. A failure is only logged.
void map_if_asked(const ggml_cgraph& graph, const PlannedGraph& plan, const Arenas& arenas);

}  // namespace tenon::abi
