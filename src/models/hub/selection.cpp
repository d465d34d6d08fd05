#include "models/hub/selection.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/folders.h"
#include "base/quoted.h"
#include "models/hub/gguf_names.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

constexpr const char* single_weights = "model.safetensors";
constexpr const char* weights_index = "model.safetensors.index.json";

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

/// whisper.cpp's models are named ggml-SIZE.bin. Empty if none is meant.
std::string choose_whisper_file(const ModelName& name, const Listing& listing, bool has_other_models) {
    const std::vector<std::string> files = whisper_files(listing);
    if (files.empty()) return {};
    const std::string tag = name.tag.empty() && !has_other_models ? "base" : name.tag;
    std::string names;
    for (const std::string& file : files) {
        if (file == tag || whisper_tag(file) == tag) return file;
        names += format("{}{}", names.empty() ? "" : ", ", whisper_tag(file));
    }
    if (has_other_models) return {};
    require(name.tag.empty() && files.size() == 1, "{} has these to choose from. Name one after a colon: {}",
            name.repository, names);
    return files[0];
}

}  // namespace

std::vector<std::string> whisper_files(const Listing& listing) {
    std::vector<std::string> files;
    for (const auto& [path, file] : listing.files) {
        if (path.starts_with("ggml-") && path.ends_with(".bin") && path.find('/') == std::string::npos)
            files.push_back(path);
    }
    return files;
}

std::string whisper_tag(const std::string& file) {
    return fs::path(file).stem().string().substr(std::string_view("ggml-").size());
}

LocatedModel gather_model(const ModelName& name, const Listing& listing, const std::string& folder,
                          const LocateOptions& options, const Obtain& obtain) {
    const bool single = listing.files.contains(single_weights);
    const bool has_weights = single || listing.files.contains(weights_index);
    const std::vector<GgufModel> models = gguf_models(listing);
    if (const std::string file = choose_whisper_file(name, listing, has_weights || !models.empty()); !file.empty()) {
        obtain(file);
        return {LocatedModel::Kind::file, folder + "/" + file, name.repository};
    }
    if (name.tag.empty() ? !has_weights && models.empty() : closest(models, name.tag).empty()) {
        refuse_pieces(name, listing);
    }
    if (!name.tag.empty() || (!has_weights && !models.empty())) {
        const GgufModel model = choose_gguf(name, models);
        std::set<std::string> parts{model.path(1)};
        for (int part = 2; options.need_weights && part <= model.parts; ++part) parts.insert(model.path(part));
        obtain_all(parts, name, listing, obtain);
        return {LocatedModel::Kind::file, folder + "/" + model.path(1), name.repository};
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
