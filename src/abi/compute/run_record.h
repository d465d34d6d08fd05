#pragma once

#include <optional>

#include "ggml.h"

// With TENON_MAP, each process keeps a runN.json in that folder: which plans it ran, and how much of its buffers was
// resident. Without the variable these do nothing. A failure is only logged.
namespace tenon::abi {

/// Notes that a graph has run, and the buffers that it used.
void record_run(const ggml_cgraph& graph, std::optional<int> map_number);

/// Brings the file up to date. To be called before memory is given back.
void update_run_record();

}  // namespace tenon::abi
