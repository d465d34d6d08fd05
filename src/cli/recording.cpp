#include "cli/recording.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/trace.h"
#include "models/checkpoint/checkpoint.h"

namespace tenon::cli {
namespace {

void start_map(const std::string& folder) {
    if (folder.empty()) throw UsageError("--map takes the name of a folder");
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    require(!error, "cannot create the folder {}: {}", folder, error.message());
    if (access(folder.c_str(), W_OK | X_OK) != 0) fail("cannot write in {}: {}", folder, std::strerror(errno));
    // A client may change its folder.
    setenv("TENON_MAP", std::filesystem::canonical(folder).c_str(), 1);
}

}  // namespace

void Recording::declare(Options& options) {
    options.text("--trace", "FILE", trace_file_, "Write each op's timings on each thread, for Perfetto");
    options.text("--map", "DIR", map_folder_, "Record where the memory goes, for tenon map DIR");
}

void Recording::start(const std::vector<std::string>& inputs) const {
    if (trace_file_) models::refuse_overwrite(*trace_file_, inputs);
    if (map_folder_) start_map(*map_folder_);
    if (trace_file_) start_trace(*trace_file_);
}

}  // namespace tenon::cli
