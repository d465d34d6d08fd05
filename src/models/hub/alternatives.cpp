#include "models/hub/alternatives.h"

#include <nlohmann/json.hpp>

#include "models/hub/gguf_names.h"
#include "models/hub/http.h"
#include "models/hub/selection.h"
#include "models/json.h"

namespace tenon::models {

std::string find_gguf_on_hub(const std::string& repository) try {
    constexpr double timeout = 3;
    const HubEnvironment environment;
    if (environment.offline) return {};
    HttpClient http(environment, nullptr);

    const std::vector<GgufModel> own = gguf_models(fetch_listing(http, environment, repository, {}, timeout));
    if (!own.empty()) {
        const std::vector<GgufModel> usual = closest(own, "Q4_K_M");
        return repository + ":" + tag_of(usual.empty() ? own[0] : usual[0], own);
    }
    const std::string url = format("{}/api/models?filter=gguf&filter=base_model:quantized:{}&sort=downloads&limit=1",
                                   environment.endpoint, repository);
    const std::string found = parse_json(http.fetch({.url = url, .timeout = timeout}).body, url).at(0).at("id");
    return parse_model_name(found) ? found : std::string();
} catch (const std::exception&) {
    return {};
}

}  // namespace tenon::models
