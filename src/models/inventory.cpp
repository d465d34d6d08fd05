#include "models/inventory.h"

#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "models/convert/cache.h"
#include "models/hub/cache.h"
#include "models/hub/environment.h"
#include "models/hub/gguf_names.h"
#include "models/hub/selection.h"

namespace tenon::models {
namespace {

using Paths = std::set<fs::path>;

/// An item, with the files and folders that removing it removes.
struct Holding : CachedItem {
    Paths paths;
    /// A repository's own item, for those within it.
    std::string parent = {};
    /// For one that is within a repository, the name of its first file.
    std::string first_file = {};
};

/// The file itself, or all that is below a folder. Links are not followed.
Paths entries_in(const fs::path& path) {
    std::error_code ignored;
    if (!fs::is_directory(fs::symlink_status(path, ignored))) return {path};
    Paths entries;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path, ignored)) entries.insert(entry);
    return entries;
}

uint64_t bytes_in(const Paths& paths) {
    Paths entries;
    for (const fs::path& path : paths) entries.merge(entries_in(path));
    uint64_t bytes = 0;
    for (const fs::path& entry : entries) bytes += link_target(entry) ? 0 : size_of_file(entry).value_or(0);
    return bytes;
}

void add_contents(std::string& contents, std::string_view more) {
    contents += format("{}{}", contents.empty() ? "" : ", ", more);
}

class Repository {
public:
    Repository(const HubEnvironment& environment, std::string name)
        : name_(std::move(name)), cache_(environment.cache_folder, name_) {
        for (const std::string& commit : cache_.commits()) {
            for (const auto& [path, file] : list_folder(cache_.snapshot(commit)).files) {
                present_.files.emplace(path, file);
                entries_[path].insert(cache_.snapshot(commit) + "/" + path);
            }
        }
    }

    /// The last is the whole repository, counted without the others.
    std::vector<Holding> holdings() const {
        std::vector<Holding> all;
        const std::vector<GgufModel> models = gguf_models(present_);
        // A tag must pick its file among all that the hub has.
        const std::vector<GgufModel> listed = gguf_models(cache_.listing(cache_.main_commit()).value_or(present_));
        for (const GgufModel& model : models) {
            std::set<std::string> files{model.path(1)};
            for (int part = 2; part <= model.parts; ++part) files.insert(model.path(part));
            const bool is_whole = std::ranges::all_of(files, [&](const auto& file) { return entries_.contains(file); });
            all.push_back(part_of(tag_of(model, listed), is_whole ? "GGUF" : "GGUF, incomplete", files));
        }
        for (const std::string& file : whisper_files(present_))
            all.push_back(part_of(whisper_tag(file), "whisper.cpp", {file}));

        Holding whole{{name_, rest_in_words(!all.empty()), bytes_in({cache_.folder()})}, {cache_.folder()}};
        for (const Holding& part : all) whole.bytes -= std::min(whole.bytes, part.bytes);
        all.push_back(std::move(whole));
        return all;
    }

private:
    /// Its paths leave out a blob that another file also leads to.
    Holding part_of(const std::string& tag, const char* contents, const std::set<std::string>& files) const {
        Paths own;
        Paths others;
        for (const auto& [file, entries] : entries_) {
            for (const fs::path& entry : entries) {
                Paths& paths = files.contains(file) ? own : others;
                paths.insert(entry);
                const fs::path blob = (entry.parent_path() / link_target(entry).value_or("")).lexically_normal();
                if (blob.parent_path() == fs::path(cache_.folder() + "/blobs").lexically_normal()) paths.insert(blob);
            }
        }
        const uint64_t bytes = bytes_in(own);
        std::erase_if(own, [&](const fs::path& path) { return others.contains(path); });
        return {{name_ + ":" + tag, contents, bytes}, own, name_, *files.begin()};
    }

    /// Empty if there is nothing but the parts' own bookkeeping.
    std::string rest_in_words(bool has_parts) const {
        const auto any_ends_with = [](const auto& names, const char* ending) {
            return std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(ending); });
        };
        std::vector<std::string> files;
        files.reserve(entries_.size());
        for (const auto& entry : entries_) files.push_back(entry.first);
        std::string contents = any_ends_with(files, ".safetensors") ? "safetensors" : "";
        if (any_ends_with(names_in(cache_.folder() + "/blobs"), ".incomplete"))
            add_contents(contents, "an unfinished download");
        return contents.empty() && !has_parts ? "other files" : contents;
    }

    std::string name_;
    RepositoryCache cache_;
    Listing present_;
    /// For each file, its entries in the snapshots.
    std::map<std::string, Paths> entries_;
};

/// A conversion goes with its repository or, without one, is an item named for its source.
void add_conversions(const std::string& folder, std::vector<Holding>& all) {
    static const std::regex form(R"((.*-[0-9a-f]{16})-(\w+)-[0-9a-f]{16}\.\w+)");
    for (const std::string& file : names_in(folder)) {
        std::smatch parts;
        if (!std::regex_match(file, parts, form)) continue;
        auto owner = std::ranges::find_if(all, [&](const Holding& holding) {
            return holding.name == parts[1] || conversion_prefix(holding.name) == parts.str(1) + "-";
        });
        if (owner == all.end()) owner = all.insert(owner, Holding{{parts[1], "", 0}, Paths()});
        add_contents(owner->contents, parts[2] == "original" ? "converted" : "converted to " + parts.str(2));
        owner->paths.insert(fs::path(folder) / file);
        owner->bytes += bytes_in({fs::path(folder) / file});
    }
}

std::vector<Holding> all_holdings() {
    const HubEnvironment environment;
    std::vector<Holding> all;
    for (const std::string& name : cached_repositories(environment.cache_folder)) {
        if (parse_model_name(name)) std::ranges::move(Repository(environment, name).holdings(), back_inserter(all));
    }
    add_conversions(environment.converted_folder(), all);
    for (const std::string& name : names_in(environment.programs_folder())) {
        const fs::path path = fs::path(environment.programs_folder()) / name;
        if (!is_folder(path)) continue;
        const char* const contents = name.ends_with(".incomplete") ? "an unfinished installation" : "programs";
        all.push_back({{name, contents, bytes_in({path})}, {path}});
    }
    std::ranges::sort(all, {}, &Holding::name);
    return all;
}

/// By its own name, or by any other that would run it. Null if there is none.
const Holding* find_holding(const std::vector<Holding>& all, const std::string& name) {
    if (const auto named = std::ranges::find(all, name, &Holding::name); named != all.end()) return &*named;
    const std::optional<ModelName> model = parse_model_name(name);
    std::error_code absent;
    const std::string prefix = conversion_prefix(is_folder(name) ? fs::canonical(name, absent) : fs::path(name));
    std::vector<const Holding*> found;
    for (const Holding& holding : all) {
        const bool has_tag = model && !model->tag.empty() && holding.parent == model->repository &&
                             (holding.first_file == model->tag ||
                              closeness({fs::path(holding.first_file).replace_extension()}, model->tag) > 0);
        if (has_tag || holding.name + "-" == prefix) found.push_back(&holding);
    }
    require(found.size() < 2, "{} could be any of {} models in the cache; tenon list has their names", name,
            found.size());
    return found.empty() ? nullptr : found[0];
}

}  // namespace

std::vector<CachedItem> list_cached() {
    std::vector<CachedItem> items;
    for (const Holding& holding : all_holdings()) {
        if (!holding.contents.empty()) items.push_back(holding);
    }
    return items;
}

uint64_t remove_cached(const std::string& name) {
    const std::vector<Holding> all = all_holdings();
    const Holding* const holding = find_holding(all, name);
    require(holding != nullptr, "{} is not in the cache; tenon list shows what is", name);
    const uint64_t bytes = bytes_in(holding->paths);
    for (const fs::path& path : holding->paths) {
        // An installation first loses its name, so that an interruption leaves nothing that passes for whole.
        const bool is_installation = holding->contents == "programs";
        const fs::path doomed = is_installation ? fs::path(path).concat(".incomplete") : path;
        std::error_code error;
        if (is_installation) fs::remove_all(doomed, error);
        if (is_installation && !error) fs::rename(path, doomed, error);
        if (!error) fs::remove_all(doomed, error);
        require(!error, "cannot remove {}: {}", path.string(), error.message());
    }
    if (holding->parent.empty()) return bytes;
    const RepositoryCache cache(HubEnvironment().cache_folder, holding->parent);
    const bool is_bare = names_in(cache.folder() + "/blobs").empty() &&
                         std::ranges::all_of(cache.commits(), [&](const std::string& commit) {
                             return list_folder(cache.snapshot(commit)).files.empty();
                         });
    std::error_code ignored;
    if (is_bare) fs::remove_all(cache.folder(), ignored);
    return bytes;
}

}  // namespace tenon::models
