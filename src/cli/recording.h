#pragma once

#include "cli/options.h"

namespace tenon::cli {

/// --trace and --map. They only set variables that the library reads, so they reach child processes too.
class Recording {
public:
    void declare(Options& options);

    /// To be called before any graph is planned. Refuses to write over one of the inputs.
    void start(const std::vector<std::string>& inputs = {}) const;

private:
    std::optional<std::string> trace_file_;
    std::optional<std::string> map_folder_;
};

}  // namespace tenon::cli
