#include "cli/model_argument.h"

#include "models/checkpoint/config.h"

namespace tenon::cli {

models::LocatedModel locate(const std::string& model, bool need_weights) {
    ProgressLine line;
    models::LocateOptions options;
    options.need_weights = need_weights;
    options.cancelled = interrupted;
    options.progress = [&line](const models::DownloadProgress& progress) {
        line.update("Downloading " + progress.file, progress.done, progress.total);
    };
    // A model that cannot run is refused before its weights are fetched.
    options.before_weights = [](const std::string& folder) { models::read_config(folder + "/config.json"); };
    return models::locate_model(model, options);
}

}  // namespace tenon::cli
