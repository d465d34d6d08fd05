#include "cli/model_argument.h"

#include "models/checkpoint/config.h"

namespace tenon::cli {

models::LocatedModel locate(const std::string& model, models::LocateOptions options) {
    ProgressLine line;
    options.cancelled = interrupted;
    options.progress = [&line](const models::DownloadProgress& progress) {
        line.update("Downloading " + progress.file, progress.done, progress.total);
    };
    if (!options.before_weights)
        options.before_weights = [](const std::string& folder) { models::read_config(folder + "/config.json"); };
    return models::locate_model(model, options);
}

}  // namespace tenon::cli
