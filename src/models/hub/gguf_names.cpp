#include "models/hub/gguf_names.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace tenon::models {
namespace {

std::string upper_case(std::string text) {
    for (char& c : text) c = static_cast<char>(std::toupper(static_cast<uint8_t>(c)));
    return text;
}

GgufModel model_of(const std::string& path) {
    constexpr std::string_view shape = "-00000-of-00000";
    const std::string stem = path.substr(0, path.rfind('.'));
    const auto fits = [](char c, char wanted) { return wanted == '0' ? c >= '0' && c <= '9' : c == wanted; };
    if (stem.size() <= shape.size()) return {stem};
    const size_t start = stem.size() - shape.size();
    if (!std::ranges::equal(stem.substr(start), shape, fits)) return {stem};
    return {stem.substr(0, start), std::stoi(stem.substr(stem.size() - 5))};
}

/// Vision projectors, importance matrices and the layers that draft tokens are GGUF files too, and macOS names its
/// attribute files like them.
bool is_companion(const std::string& stem) {
    const std::string name = upper_case(stem.substr(stem.rfind('/') + 1));
    return name.find("MMPROJ") != std::string::npos || name.starts_with("IMATRIX") || name.ends_with(".IMATRIX") ||
           name.starts_with("._") ||
           std::ranges::any_of(std::array{"MTP-", "EAGLE3-", "DFLASH-", "DSPARK-"},
                               [&](const char* kind) { return name.starts_with(kind); });
}

}  // namespace

std::vector<GgufModel> gguf_models(const Listing& listing) {
    std::map<std::string, GgufModel> by_stem;
    for (const auto& entry : listing.files) {
        if (!entry.first.ends_with(".gguf")) continue;
        const GgufModel model = model_of(entry.first);
        // Some repositories have a model both whole and split.
        if (!is_companion(model.stem) && (model.parts == 0 || !by_stem.contains(model.stem)))
            by_stem[model.stem] = model;
    }
    std::vector<GgufModel> models;
    models.reserve(by_stem.size());
    for (const auto& entry : by_stem) models.push_back(entry.second);
    return models;
}

int closeness(const GgufModel& model, const std::string& tag) {
    const std::string stem = "/" + upper_case(model.stem), wanted = upper_case(tag);
    if (stem.ends_with("/" + wanted) || ("/" + upper_case(model.path(1))).ends_with("/" + wanted)) return 3;
    int best = 0;
    for (size_t at = stem.find(wanted, 1); at != std::string::npos; at = stem.find(wanted, at + 1)) {
        if (std::isalnum(static_cast<uint8_t>(stem[at - 1]))) continue;
        const char after = stem[at + wanted.size()];
        best = std::max(best, after == '\0' ? 2 : after == '-' || after == '.' ? 1 : 0);
    }
    return best;
}

std::vector<GgufModel> closest(std::vector<GgufModel> models, const std::string& tag) {
    int best = 1;
    for (const GgufModel& model : models) best = std::max(best, closeness(model, tag));
    std::erase_if(models, [&](const GgufModel& model) { return closeness(model, tag) < best; });
    return models;
}

std::string tag_of(const GgufModel& model, const std::vector<GgufModel>& models) {
    const std::string ending = model.stem.substr(model.stem.find_last_of("-./") + 1);
    const std::vector<GgufModel> picked = ending.empty() ? models : closest(models, ending);
    return !ending.empty() && picked.size() == 1 && picked[0].stem == model.stem ? ending : model.stem;
}

}  // namespace tenon::models
