#include "language_models.h"

#include <algorithm>

#include "compute.h"
#include "console.h"
#include "models/architecture.h"
#include "models/checkpoint/config.h"
#include "models/convert/convert.h"
#include "models/generate.h"
#include "models/memory/plan.h"

namespace tenon::r {

std::string find_model(const char* name, const char* type) {
    std::string announced;
    const auto announce = [&](const std::string& task) {
        if (std::exchange(announced, task) != task) tell_now(task + "\n");
    };
    const models::LocatedModel located = models::locate_model(
        name, {.progress = [&](const models::DownloadProgress& progress) { announce("Downloading " + progress.file); },
               .cancelled = interrupted,
               .before_weights = [](const std::string& folder) { models::read_config(folder + "/config.json"); }});
    return models::runnable_gguf(located, {.type = type,
                                           .threads = ggml_get_n_threads(),
                                           .progress = [&](uint64_t, uint64_t) { announce("Converting the model"); },
                                           .cancelled = interrupted});
}

std::shared_ptr<LanguageModel> load_model(const char* path, const char* device) {
    return std::make_shared<LanguageModel>(path, device);
}

Value describe_model(LanguageModel& loaded) {
    const models::Hyperparameters& model = loaded.model.hyperparameters();
    return new_record({{"architecture", cpp11::as_sexp(model.architecture->name)},
                       {"layers", cpp11::as_sexp(model.layers)},
                       {"vocabulary", cpp11::as_sexp(model.vocabulary)},
                       {"context", cpp11::as_sexp(model.context)},
                       {"device", cpp11::as_sexp(loaded.model.device())}});
}

std::string continue_text(LanguageModel& loaded, const char* prompt, int limit, float temperature, int top_k,
                          float top_p, float min_p, size_t seed, bool stream) {
    const models::SamplerOptions sampling{
        .top_k = top_k, .top_p = top_p, .min_p = min_p, .temperature = temperature, .seed = seed};
    const models::SessionOptions options{.threads = ggml_get_n_threads(), .cancelled = interrupted};
    std::string text;
    models::continue_prompt(loaded.model, prompt, limit, sampling, options, [&](std::string_view piece) {
        const size_t start = text.size();
        // R's strings cannot hold a zero byte.
        std::ranges::remove_copy(piece, std::back_inserter(text), '\0');
        if (stream) print_now(std::string_view(text).substr(start));
    });
    return text;
}

Value plan_model(const char* path, const char* device, std::optional<int> context, int batch, const char* cache_type,
                 bool flash_attention, std::optional<size_t> budget) {
    const models::ModelFile file(path);
    const models::Placement placement{.device = device};
    models::SessionOptions options{.batch = batch, .flash_attention = flash_attention};
    options.key_type = options.value_type = models::find_cache_type(cache_type);
    options = models::choose_context(file, placement, options, context, budget);

    const models::MemoryUse use = models::plan_memory(file, placement, options);
    std::vector<Field> devices;
    for (const models::DeviceMemory& memory : use.devices) {
        std::vector<Field> sizes;
        for (const models::MemoryKind& kind : models::memory_kinds) {
            sizes.push_back({kind.key, cpp11::as_sexp(static_cast<double>(memory.*kind.bytes))});
        }
        devices.push_back({memory.device.c_str(), new_record(sizes)});
    }
    return new_record({{"context", cpp11::as_sexp(options.context)}, {"devices", new_record(devices)}});
}

}  // namespace tenon::r
