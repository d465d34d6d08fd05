#include "models/hub/selection.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/quoted.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

constexpr const char* single_weights = "model.safetensors";
constexpr const char* weights_index = "model.safetensors.index.json";

std::string upper_case(std::string text) {
    for (char& c : text) c = static_cast<char>(std::toupper(static_cast<uint8_t>(c)));
    return text;
}

/// A model in one GGUF file, or in several named STEM-00001-of-00003.gguf.
struct GgufModel {
    std::string stem;
    int parts = 0;  ///< 0 if not split

    std::string path(int part) const {
        return parts == 0 ? stem + ".gguf" : format("{}-{:05}-of-{:05}.gguf", stem, part, parts);
    }
};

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

/// 0 for no match, and more for a closer one. The tag must be a whole part of the name: F16 is not in BF16, nor Q4_K
/// in Q4_K_M.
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

std::string names_of(const std::vector<GgufModel>& models) {
    constexpr size_t most = 30;
    std::string names;
    for (size_t i = 0; i < std::min(models.size(), most); ++i) names += (i == 0 ? "" : ", ") + models[i].stem;
    return models.size() > most ? names + ", ..." : names;
}

GgufModel choose_gguf(const ModelName& name, const std::vector<GgufModel>& models) {
    require(!models.empty(), "{} has no GGUF files. Leave out ':{}' to use its safetensors.", name.repository,
            name.tag);
    std::vector<GgufModel> chosen = closest(models, name.tag.empty() ? "Q4_K_M" : name.tag);
    if (name.tag.empty() && chosen.empty()) chosen = closest(models, "Q8_0");
    if (name.tag.empty() && chosen.empty()) chosen = models;
    require(!chosen.empty(), "{} has no {} file. It has: {}", name.repository, name.tag, names_of(models));
    require(chosen.size() == 1, "{} has several models to choose from. Name one after a colon: {}", name.repository,
            names_of(chosen));
    return chosen[0];
}

/// Files that the hub once found too large were cut at arbitrary bytes, as NAME.gguf.part1of2.
void refuse_pieces(const ModelName& name, const Listing& listing) {
    for (const auto& entry : listing.files) {
        const size_t at = entry.first.find(".gguf.part1of");
        if (at == std::string::npos || (!name.tag.empty() && closeness({entry.first.substr(0, at)}, name.tag) == 0)) {
            continue;
        }
        fail("{} has that model only in pieces, such as {}. Download them, and join them in order with `cat`.",
             name.repository, entry.first);
    }
}

void obtain_all(const std::set<std::string>& paths, const ModelName& name, const Listing& listing,
                const Obtain& obtain) {
    for (const std::string& path : paths) {
        require(listing.files.contains(path), "{} lacks {}, which is a part of the model", name.repository,
                Quoted{path});
    }
    for (const std::string& path : paths) obtain(path);
}

std::set<std::string> tokenizer_files(const ModelName& name, const Listing& listing) {
    for (const char* path : {"tokenizer.json", "tokenizer.model"}) {
        if (listing.files.contains(path)) return {path};
    }
    require(listing.files.contains("vocab.json") && listing.files.contains("merges.txt"),
            "{} has no GGUF file and no tokenizer (tokenizer.json, tokenizer.model, or vocab.json and merges.txt)",
            name.repository);
    return {"merges.txt", "vocab.json"};
}

void obtain_settings_and_tokenizer(const ModelName& name, const Listing& listing, const Obtain& obtain) {
    const std::set<std::string> tokenizer = tokenizer_files(name, listing);
    for (const char* path :
         {"config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
          "chat_template.jinja", "chat_template.json", "adapter_config.json"}) {
        if (listing.files.contains(path)) obtain(path);
    }
    for (const auto& [path, file] : listing.files) {
        if (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja")) obtain(path);
    }
    if (!tokenizer.contains("tokenizer.json") && listing.files.contains("added_tokens.json"))
        obtain("added_tokens.json");
    obtain_all(tokenizer, name, listing, obtain);
}

std::set<std::string> shards_in(const std::string& index_path) {
    const nlohmann::json index = read_json_file(index_path);
    const auto map = index.find("weight_map");
    require(map != index.end() && map->is_object() && !map->empty(), "{} has no weight_map", index_path);
    std::set<std::string> shards;
    for (const nlohmann::json& shard : *map) {
        require(shard.is_string(), "{}: weight_map holds a {}, not the name of a file", index_path, shard.type_name());
        shards.insert(shard.get<std::string>());
    }
    return shards;
}

}  // namespace

LocatedModel gather_model(const ModelName& name, const Listing& listing, const std::string& folder,
                          const LocateOptions& options, const Obtain& obtain) {
    const bool single = listing.files.contains(single_weights);
    const bool has_weights = single || listing.files.contains(weights_index);
    const std::vector<GgufModel> models = gguf_models(listing);
    if (name.tag.empty() ? !has_weights && models.empty() : closest(models, name.tag).empty()) {
        refuse_pieces(name, listing);
    }
    if (!name.tag.empty() || (!has_weights && !models.empty())) {
        const GgufModel model = choose_gguf(name, models);
        std::set<std::string> parts{model.path(1)};
        for (int part = 2; options.need_weights && part <= model.parts; ++part) parts.insert(model.path(part));
        obtain_all(parts, name, listing, obtain);
        return {LocatedModel::Kind::gguf_file, folder + "/" + model.path(1), name.repository};
    }

    if (options.need_weights) {
        require(has_weights, "{} has neither {} nor GGUF files; other forms of weights are not supported",
                name.repository, single_weights);
        require(listing.files.contains("config.json"), "{} has no config.json", name.repository);
    }
    obtain_settings_and_tokenizer(name, listing, obtain);
    if (options.need_weights) {
        if (options.before_weights) options.before_weights(folder);
        obtain(single ? single_weights : weights_index);
        if (!single) obtain_all(shards_in(folder + "/" + weights_index), name, listing, obtain);
    }
    return {LocatedModel::Kind::folder, folder, name.repository};
}

}  // namespace tenon::models
