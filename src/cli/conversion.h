#pragma once

#include "cli/command.h"
#include "cli/terminal.h"
#include "models/convert/convert.h"

// What the commands that convert a model share.
namespace tenon::cli {

void declare_threads(Options& options, int64_t& threads);

/// Throws a UsageError for an unknown type. Call it before downloading anything. `line` must outlive the result.
models::ConvertOptions conversion_options(const std::string& type, int64_t threads, ProgressLine& line);

}  // namespace tenon::cli
