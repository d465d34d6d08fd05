#include "cli/conversion.h"

#include "models/convert/recipe.h"

namespace tenon::cli {

void declare_threads(Options& options, int64_t& threads) {
    options.integer("-t,--threads", threads, -1, 1024, "Threads (default: the CPUs available)");
}

models::ConvertOptions conversion_options(const std::string& type, int64_t threads, ProgressLine& line) {
    try {
        if (!type.empty()) models::find_recipe(type);
    } catch (const Error& error) {
        throw UsageError(error.what());
    }
    return {.type = type,
            .threads = static_cast<int>(threads),
            .progress = [&line](uint64_t done, uint64_t total) { line.update("Converting", done, total); },
            .cancelled = interrupted};
}

}  // namespace tenon::cli
