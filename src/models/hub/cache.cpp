#include "models/hub/cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/folders.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

using nlohmann::json;

constexpr int listing_version = 1;
constexpr std::string_view folder_prefix = "models--";

std::string folder_name(std::string repository) {
    return std::string(folder_prefix) + repository.replace(repository.find('/'), 1, "--");
}

std::vector<std::string> visible_names(const std::string& folder) {
    std::vector<std::string> names = names_in(folder);
    std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
    return names;
}

void add_files(const std::string& folder, const std::string& prefix, int levels_left, Listing& listing) {
    for (const std::string& name : visible_names(folder)) {
        const std::string path = format("{}/{}", folder, name);
        if (const auto size = size_of_file(path)) {
            listing.add(prefix + name, {*size, {}, {}, {}});
        } else if (levels_left > 0) {
            add_files(path, format("{}{}/", prefix, name), levels_left - 1, listing);
        }
    }
}

void write_whole(const std::string& path, std::string_view text) {
    create_folders(fs::path(path).parent_path());
    AtomicFile file(path);
    file.write(text);
    file.commit();
}

}  // namespace

RepositoryCache::RepositoryCache(const std::string& cache_folder, const std::string& repository)
    : folder_(cache_folder + "/" + folder_name(repository)),
      locks_(cache_folder + "/.locks/" + folder_name(repository)) {}

std::string RepositoryCache::main_commit() const {
    const std::string path = folder_ + "/refs/main";
    const std::string commit = size_of_file(path) ? read_file(path).substr(0, 40) : std::string();
    return is_hex(commit, 40) ? commit : std::string();
}

void RepositoryCache::set_main_commit(const std::string& commit) const {
    if (main_commit() != commit) write_whole(folder_ + "/refs/main", commit);
}

std::vector<std::string> RepositoryCache::commits() const {
    std::vector<std::string> commits = visible_names(folder_ + "/snapshots");
    std::erase_if(commits, [](const std::string& name) { return !is_hex(name, 40); });
    std::ranges::stable_sort(commits, std::greater(), [&](const std::string& commit) {
        struct stat status {};
        return stat(snapshot(commit).c_str(), &status) == 0 ? status.st_mtime : 0;
    });
    return commits;
}

std::optional<Listing> RepositoryCache::listing(const std::string& commit) const {
    try {
        const json saved = read_json_file(format("{}/trees/{}.json", folder_, commit));
        if (saved.at("format_version") != listing_version) return std::nullopt;
        Listing listing{commit, commit, {}};
        for (const auto& entry : saved.at("files").items()) {
            const json& file = entry.value();
            if (!file.at("size").is_number_unsigned()) return std::nullopt;
            listing.add(entry.key(), {file.at("size").get<uint64_t>(), file.value("blob_id", ""),
                                      file.value("lfs_sha256", ""), file.value("xet_hash", "")});
        }
        return listing;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

void RepositoryCache::save(const Listing& listing) const {
    json files = json::object();
    for (const auto& [path, file] : listing.files) {
        json& entry = files[path] = {{"size", file.size}, {"blob_id", file.git_sha1}};
        if (!file.lfs_sha256.empty()) entry.update({{"lfs_sha256", file.lfs_sha256}, {"lfs_size", file.size}});
        if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
    }
    const json saved = {{"format_version", listing_version}, {"files", std::move(files)}};
    write_whole(format("{}/trees/{}.json", folder_, listing.commit), saved.dump(1));
}

void RepositoryCache::link(const std::string& commit, const std::string& path, const RemoteFile& file,
                           bool uses_links) const {
    const std::string place = snapshot(commit) + "/" + path;
    create_folders(fs::path(place).parent_path());
    std::string target = "../../blobs/" + file.hash();
    for (auto depth = std::ranges::count(path, '/'); depth > 0; --depth) target.insert(0, "../");

    unlink(place.c_str());
    if (uses_links && symlink(target.c_str(), place.c_str()) == 0) return;
    // On a file system without links, such as exFAT, the blob itself moves.
    const bool no_links = !uses_links || errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
    if (!no_links || std::rename(blob(file).c_str(), place.c_str()) != 0) fail_on_file("create", place);
}

std::vector<std::string> cached_repositories(const std::string& cache_folder) {
    std::vector<std::string> repositories;
    for (std::string name : names_in(cache_folder)) {
        const size_t between = name.find("--", folder_prefix.size());
        if (name.starts_with(folder_prefix) && between != std::string::npos)
            repositories.push_back(name.replace(between, 2, "/").substr(folder_prefix.size()));
    }
    return repositories;
}

Listing list_folder(const std::string& folder) {
    Listing listing;
    add_files(folder, "", 3, listing);
    return listing;
}

}  // namespace tenon::models
