#include "models/hub/locate.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/file_clues.h"
#include "base/log.h"
#include "models/hub/cache.h"
#include "models/hub/download.h"
#include "models/hub/selection.h"

namespace tenon::models {
namespace {

/// The hub's rule for each half of owner/name.
bool is_name_part(std::string_view part) {
    const auto is_word = [](char c) {
        return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '_';
    };
    return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
           std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
           part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

class HubModel {
public:
    HubModel(ModelName name, const LocateOptions& options) : name_(std::move(name)), options_(options) {
        if (!environment_.shows_progress) options_.progress = {};
    }

    LocatedModel locate() {
        const std::string commit = cache_.main_commit();
        const bool trusts_cache = !commit.empty() && (!options_.update || environment_.offline);
        if (auto model = trusts_cache ? from_main_snapshot(commit) : std::nullopt) return *model;
        if (environment_.offline) {
            if (auto model = from_any_snapshot()) return *model;
            fail("{}{}{} is not in the cache ({}), and HF_HUB_OFFLINE forbids downloading it", name_.repository,
                 name_.tag.empty() ? "" : ":", name_.tag, environment_.cache_folder);
        }
        try {
            Listing listing;
            http().with_retries([&] { listing = ask_for_listing({}, environment_.metadata_timeout); });
            return from_hub(listing);
        } catch (const NetworkError& error) {
            if (auto model = from_any_snapshot()) return *model;
            fail("cannot download {}: {}", name_.repository, error.what());
        }
    }

private:
    HttpClient& http() {
        if (!http_) http_ = std::make_unique<HttpClient>(environment_, options_.cancelled);
        return *http_;
    }

    Listing ask_for_listing(const std::string& commit, double timeout) {
        return fetch_listing(http(), environment_, name_.repository, commit, timeout);
    }

    bool is_cached(const Listing& listing, const std::string& path) const {
        return size_of_file(cache_.snapshot(listing.commit) + "/" + path) == listing.files.at(path).size;
    }

    std::optional<LocatedModel> from_cache(const Listing& listing) const {
        try {
            const auto check = [&](const std::string& path) { require(is_cached(listing, path), "not cached"); };
            return gather_model(name_, listing, cache_.snapshot(listing.commit), without_callbacks(), check);
        } catch (const Error&) {
            return std::nullopt;  // If the cause lasts, the attempt to download reports it.
        }
    }

    LocateOptions without_callbacks() const {
        LocateOptions plain;
        plain.need_weights = options_.need_weights;
        return plain;
    }

    /// Goes by the files that are there, less those that a saved listing shows to be cut short.
    std::optional<LocatedModel> from_files_present(const std::string& commit) const {
        Listing present = list_folder(cache_.snapshot(commit));
        present.commit = commit;
        if (const std::optional<Listing> saved = cache_.listing(commit)) {
            for (auto& [path, file] : present.files) {
                if (saved->files.contains(path)) file = saved->files.at(path);
            }
        }
        return from_cache(present);
    }

    std::optional<LocatedModel> from_main_snapshot(const std::string& commit) {
        const std::optional<Listing> saved = cache_.listing(commit);
        if (auto model = saved ? from_cache(*saved) : std::nullopt) return model;

        // Another client left enough to run, but perhaps not every file of settings. That is worth one brief look.
        std::optional<LocatedModel> usable = from_files_present(commit);
        if (!usable || environment_.offline) return usable;
        // Which GGUF file is meant depends on all that the repository has, not on which happen to be cached.
        const bool is_gguf = usable->kind == LocatedModel::Kind::file;
        if (is_gguf && saved) return std::nullopt;
        Listing listing;
        try {
            listing = ask_for_listing(commit, std::min(environment_.metadata_timeout, 2.0));
        } catch (const Cancelled&) {
            throw;
        } catch (const Error&) {
            return usable;
        }
        try {
            return from_hub(listing);
        } catch (const Cancelled&) {
            throw;
        } catch (const Error& error) {
            if (is_gguf) throw;
            log(LogLevel::warning, "warning: {}; using the files in the cache", error.what());
            return usable;
        }
    }

    std::optional<LocatedModel> from_any_snapshot() const {
        for (const std::string& commit : cache_.commits()) {
            if (auto model = from_files_present(commit)) {
                log(LogLevel::warning, "warning: using {} as cached at commit {}, which may not be the newest",
                    name_.repository, commit.substr(0, 7));
                return model;
            }
        }
        return std::nullopt;
    }

    LocatedModel from_hub(const Listing& listing) {
        const auto obtain = [&](const std::string& path) {
            if (!is_cached(listing, path)) fetch_file(listing, path);
        };
        LocatedModel model = gather_model(name_, listing, cache_.snapshot(listing.commit), options_, obtain);
        try {
            cache_.save(listing);
            cache_.set_main_commit(listing.commit);
        } catch (const Error& error) {
            // The model is whole. In a read-only cache, the next run asks the hub again.
            log(LogLevel::warning, "warning: {}", error.what());
        }
        return model;
    }

    void fetch_file(const Listing& listing, const std::string& path) {
        const RemoteFile& file = listing.files.at(path);
        const std::string url = file_url(environment_, name_.repository, listing.revision, path);
        if (!is_hex(file.hash(), file.lfs_sha256.empty() ? 40 : 64)) {
            // The hub blanks the hashes of a gated model, and gives the reason when asked for the file.
            const std::string what = format("{} of {}", path, name_.repository);
            const Response response =
                http().fetch({.url = url, .timeout = environment_.metadata_timeout, .head = true});
            if (response.status >= 400) http().fail_with_status(response, what);
            fail("the hub lists no valid hash for {}, so it cannot be verified", what);
        }
        const Descriptor lock = lock_file(cache_.lock(file), path, options_.cancelled);
        if (is_cached(listing, path)) return;
        if (size_of_file(cache_.blob(file)) != file.size) {
            download({url, name_.repository, path, file, cache_.blob(file), environment_.download_timeout}, http(),
                     options_);
        }
        cache_.link(listing.commit, path, file, environment_.uses_links);
    }

    const ModelName name_;
    LocateOptions options_;
    const HubEnvironment environment_;
    const RepositoryCache cache_{environment_.cache_folder, name_.repository};
    std::unique_ptr<HttpClient> http_;
};

}  // namespace

std::optional<ModelName> parse_model_name(const std::string& model) {
    const size_t colon = model.find(':'), slash = model.find('/');
    ModelName name{model.substr(0, colon), colon == std::string::npos ? "" : model.substr(colon + 1)};
    if (slash >= name.repository.size() || !is_name_part(model.substr(0, slash)) ||
        !is_name_part(name.repository.substr(slash + 1))) {
        return std::nullopt;
    }
    for (const char* extension : {".gguf", ".GGUF", ".safetensors", ".bin", ".json"}) {
        if (colon == std::string::npos && model.ends_with(extension)) return std::nullopt;
    }
    return name;
}

LocatedModel locate_model(const std::string& model, const LocateOptions& options) {
    require(!model.empty(), "the name of the model is empty");
    struct stat status {};
    if (stat(model.c_str(), &status) == 0) {
        return {S_ISDIR(status.st_mode) ? LocatedModel::Kind::folder : LocatedModel::Kind::file, model, {}};
    }
    const int cause = errno;
    const std::optional<ModelName> name = parse_model_name(model);
    if (link_target(model)) require_readable_file(model);
    if (!name) {
        if (cause == ENOENT && is_name_part(model) && model.find('.') == std::string::npos) {
            fail("cannot open {}: No such file or directory. A model on the hub is written owner/name.", model);
        }
        require_readable_file(model);
        errno = cause;
        fail_on_file("open", model);
    }
    try {
        return HubModel(*name, options).locate();
    } catch (const Cancelled&) {
        throw;
    } catch (const Error& error) {
        // models/llama reads as owner/name, but beside a folder called models it was probably meant as a path.
        if (!is_folder(model.substr(0, model.find('/')))) throw;
        fail("cannot open {}: No such file or directory. As a model on the hub: {}", model, error.what());
    }
}

std::string converted_models_folder() {
    std::string folder = HubEnvironment().converted_folder();
    create_folders(folder);
    return folder;
}

}  // namespace tenon::models
