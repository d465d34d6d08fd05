#include "models/convert/cache.h"

#include <sys/stat.h>

#include "models/checkpoint/checkpoint.h"
#include "models/checkpoint/config.h"
#include "models/convert/convert.h"
#include "models/convert/recipe.h"
#include "models/integrity/quick_checks.h"

namespace tenon::models {
namespace {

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

}  // namespace

std::string conversion_prefix(const fs::path& source) {
    return tenon::format("{:.40}-{:016x}-", source.filename().string(), stable_hash(source.string()));
}

CachedConversion::CachedConversion(const LocatedModel& model, std::string_view type, std::string_view extension) {
    const bool from_hub = !model.repository.empty();
    const fs::path folder = fs::canonical(model.path);
    // A hub folder is named for its commit.
    const std::string state = from_hub ? folder.filename().string() : folder_state(folder);
    stem_ = tenon::format("{}{}-", conversion_prefix(from_hub ? fs::path(model.repository) : folder), type);
    path_ = tenon::format("{}/{}{:016x}.{}", converted_models_folder(), stem_, stable_hash(state + TENON_VERSION),
                          extension);
}

void CachedConversion::remove_older_states() const {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(path_.parent_path(), ignored)) {
        const fs::path& other = entry.path();
        if (other.filename().string().starts_with(stem_) && other.extension() == path_.extension() && other != path_)
            fs::remove(other, ignored);
    }
}

std::string runnable_gguf(const LocatedModel& model, ConvertOptions options) {
    if (model.kind == LocatedModel::Kind::file) {
        require(options.type.empty(), "{} is already a GGUF file; to change its type, use tenon convert", model.path);
        return model.path;
    }

    if (!model.repository.empty() && options.type.empty()) options.type = "q8_0";
    const CachedConversion cached(model, options.type.empty() ? "original" : find_recipe(options.type).name, "gguf");
    if (!is_usable(cached.path())) {
        options.for_cache = true;
        convert(model, cached.path(), options);
        cached.remove_older_states();
    } else {
        // What made the cached file may have passed over a setting that is refused.
        read_config(model.path + "/config.json");
    }
    return cached.path();
}

}  // namespace tenon::models
