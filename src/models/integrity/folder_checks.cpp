#include "models/integrity/folder_checks.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_clues.h"
#include "base/file_damage.h"
#include "base/file_kind.h"
#include "base/folders.h"
#include "base/mapped_file.h"
#include "models/checkpoint/config.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

class Folder {
public:
    explicit Folder(std::string path) : path_(std::move(path)), names_(names_in(path_)) {}

    /// Counts a link that leads nowhere.
    bool has(std::string_view name) const { return std::ranges::binary_search(names_, name); }
    std::string path(std::string_view name) const { return tenon::format("{}/{}", path_, name); }

    std::vector<std::string> names_ending(std::initializer_list<std::string_view> endings) const {
        std::vector<std::string> found = names_;
        std::erase_if(found, [&](const std::string& name) {
            return name.starts_with('.') ||
                   std::ranges::none_of(endings, [&](auto end) { return name.ends_with(end); });
        });
        return found;
    }

private:
    std::string path_;
    std::vector<std::string> names_;
};

[[noreturn]] void fail_without_config(const Folder& folder, const std::string& path) {
    const std::vector<std::string> models = folder.names_ending({".gguf"});
    require(models.empty(), "{} is a folder of GGUF files. Name one of them: {}", path, list_some(models));
    require(!folder.has("adapter_config.json"),
            "{} is a LoRA adapter, not a whole model. Merge it into its base model first, as with PEFT's "
            "merge_and_unload.",
            path);
    require(!folder.has("snapshots"),
            "{} is an entry of the hub's cache. Give the model as owner/name, or a folder inside its snapshots.", path);
    fail("{}", with_clues(tenon::format("{} is a folder without config.json, so it is no Hugging Face model.", path),
                          folder.path("config.json")));
}

void require_safetensors(const std::string& path) {
    require_readable_file(path);
    const MappedFile file(path);
    const std::string_view bytes = as_text(file.bytes());
    const std::optional<FileKind> kind = recognise(bytes);
    // A header follows its 8-byte length.
    if (!kind || (bytes.size() > 8 && bytes[7] == '\0' && bytes[8] == '{')) return;
    fail("{}", with_clues(tenon::format("{} is {}, not a safetensors file. {}", path, kind->what, kind->advice), path));
}

/// Less any that would lead out of the folder, which the index's own reader refuses.
std::set<std::string> shards_of(const std::string& index_path) {
    const nlohmann::json index = read_json_file(index_path);
    std::set<std::string> shards;
    if (!index.contains("weight_map")) return shards;
    for (const nlohmann::json& shard : index["weight_map"]) {
        if (shard.is_string()) shards.insert(shard.get<std::string>());
    }
    std::erase_if(shards, [](const std::string& name) {
        return name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos || !name.ends_with(".safetensors");
    });
    return shards;
}

void check_shards(const Folder& folder, const std::string& index_path) {
    const std::set<std::string> shards = shards_of(index_path);
    std::vector<std::string> missing;
    for (const std::string& shard : shards) {
        if (folder.has(shard)) {
            require_safetensors(folder.path(shard));
        } else {
            missing.push_back(shard);
        }
    }
    if (missing.empty()) return;
    fail("{}", with_clues(tenon::format("{} lists {} files, and the folder lacks {}. Download what is missing.",
                                        index_path, shards.size(), list_some(missing)),
                          folder.path(missing[0])));
}

}  // namespace

void check_settings_files(const std::string& path, bool need_weights) {
    if (access(path.c_str(), X_OK) != 0) fail_on_file("enter the folder", path);
    const Folder folder(path);
    const bool has_tokenizer =
        folder.has("tokenizer.json") || folder.has("tokenizer.model") || folder.has("vocab.json");
    const bool has_config = folder.has("config.json") || size_of_file(folder.path("config.json"));
    if (!has_config && (need_weights || (!has_tokenizer && !folder.names_ending({".gguf"}).empty()))) {
        fail_without_config(folder, path);
    }

    const char* tokenizer = folder.has("tokenizer.json") ? "tokenizer.json" : "tokenizer.model";
    for (const char* name : {"config.json", "generation_config.json", "tokenizer_config.json",
                             "special_tokens_map.json", "chat_template.jinja", tokenizer}) {
        if (!folder.has(name)) continue;
        require_readable_file(folder.path(name));
        if (name != std::string_view("tokenizer.model")) continue;
        if (const auto kind = recognise_stand_in(as_text(MappedFile(folder.path(name)).bytes()))) {
            fail("{} is {}, not a tokenizer. {}", folder.path(name), kind->what, kind->advice);
        }
    }
}

void check_weight_files(const std::string& path) {
    const Folder folder(path);
    // Nobody should be sent to fetch weights that could not be used.
    read_config(folder.path("config.json"));

    constexpr const char* single = "model.safetensors";
    constexpr const char* index = "model.safetensors.index.json";
    if (folder.has(single)) return require_safetensors(folder.path(single));
    if (folder.has(index)) return check_shards(folder, folder.path(index));

    std::string advice = "Download the weights.";
    if (const auto others = folder.names_ending({".bin", ".pt", ".pth", ".h5", ".onnx", ".msgpack"}); !others.empty()) {
        advice = tenon::format("{} cannot be read; save the model again with transformers, which writes safetensors.",
                               others[0]);
    }
    if (const auto models = folder.names_ending({".gguf"}); !models.empty()) {
        advice = "Name one of its GGUF files: " + list_some(models);
    }
    if (const auto shards = folder.names_ending({".safetensors"}); !shards.empty()) {
        advice = tenon::format("It has {}; download the index too, or rename a single file.", list_some(shards));
    }
    fail("{}",
         with_clues(tenon::format("{} has neither {} nor {}. {}", path, single, index, advice), folder.path(single)));
}

}  // namespace tenon::models
