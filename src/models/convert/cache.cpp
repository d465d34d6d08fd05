#include <sys/stat.h>

#include <filesystem>

#include "models/checkpoint/checkpoint.h"
#include "models/checkpoint/config.h"
#include "models/convert/convert.h"
#include "models/convert/recipe.h"
#include "models/integrity/quick_checks.h"

// A conversion is cached as NAME-SOURCE-TYPE-STATE.gguf. SOURCE is a hash of where the model came from, and STATE of
// what was there and which release converted it. A new state replaces the files that differ only in STATE.
namespace tenon::models {
namespace {

namespace fs = std::filesystem;

/// FNV-1a, which unlike std::hash is the same in every build.
uint64_t stable_hash(std::string_view text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
    return hash;
}

/// The change time catches a file that was replaced with its size and modification time kept, as by `cp -p`.
std::string folder_state(const fs::path& folder) {
    std::string state;
    for (const std::string& path : folder_sources(folder)) {
        struct stat status {};
        if (stat(path.c_str(), &status) != 0) continue;
        state += tenon::format("{} {} {} {}.{} {}.{}\n", path, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                               status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return state;
}

/// It was whole when it was given its name, but a copy or a restored backup of the cache may not be.
bool is_usable(const fs::path& cached) try {
    if (!fs::exists(cached)) return false;
    Checkpoint checkpoint = read_gguf_headers(cached);
    map_whole(checkpoint);
    return true;
} catch (const Error&) {
    return false;
}

void remove_older_states(const fs::path& current, const std::string& stem) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(current.parent_path(), ignored)) {
        const std::string name = entry.path().filename();
        if (name.starts_with(stem) && name.ends_with(".gguf") && name != current.filename()) fs::remove(entry, ignored);
    }
}

}  // namespace

std::string runnable_gguf(const LocatedModel& model, ConvertOptions options) {
    if (model.kind == LocatedModel::Kind::gguf_file) {
        require(options.type.empty(), "{} is already a GGUF file; to change its type, use tenon convert", model.path);
        return model.path;
    }

    const bool from_hub = !model.repository.empty();
    if (from_hub && options.type.empty()) options.type = "q8_0";
    const std::string_view type = options.type.empty() ? "original" : find_recipe(options.type).name;

    const fs::path folder = fs::canonical(model.path);
    const fs::path source = from_hub ? fs::path(model.repository) : folder;
    // A hub folder is named for its commit.
    const std::string state = from_hub ? folder.filename().string() : folder_state(folder);
    const std::string stem =
        tenon::format("{:.40}-{:016x}-{}-", source.filename().string(), stable_hash(source.string()), type);
    const fs::path cached =
        fs::path(converted_models_folder()) / tenon::format("{}{:016x}.gguf", stem, stable_hash(state + TENON_VERSION));

    if (!is_usable(cached)) {
        options.for_cache = true;
        convert(model, cached, options);
        remove_older_states(cached, stem);
    } else {
        // What made the cached file may have passed over a setting that is refused.
        read_config(folder / "config.json");
    }
    return cached;
}

}  // namespace tenon::models
