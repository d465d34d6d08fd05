#pragma once

#include <cstdlib>

#include "cli/recording.h"

namespace tenon::cli {

/// The options of every command that starts a program on Tenon.
class ProgramOptions {
public:
    void declare(Options& options) {
        recording_.declare(options);
        options.choice("--gpu", gpu_, {"own", "tenon"},
                       "Whose GPU back ends to use (default: the program's own, if it has any)");
    }

    void choose_gpu() const {
        if (!gpu_.empty()) setenv("TENON_GPU", gpu_.c_str(), 1);
    }

    /// To be called after this process has planned, so that only the program is recorded.
    void start_recording(const std::vector<std::string>& inputs = {}) const { recording_.start(inputs); }

private:
    Recording recording_;
    std::string gpu_;
};

}  // namespace tenon::cli
