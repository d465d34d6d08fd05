#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/hub/listing.h"

namespace tenon::models {

/// One repository in the hub's own cache, which the Python client reads and writes too:
///
///     models--OWNER--NAME/blobs/HASH               the content
///     models--OWNER--NAME/snapshots/COMMIT/PATH    a link to a blob
///     models--OWNER--NAME/trees/COMMIT.json        the listing
///     models--OWNER--NAME/refs/main                a commit
///     .locks/models--OWNER--NAME/HASH.lock         held while the blob is written
class RepositoryCache {
public:
    RepositoryCache(const std::string& cache_folder, const std::string& repository);

    const std::string& folder() const { return folder_; }
    std::string snapshot(const std::string& commit) const { return folder_ + "/snapshots/" + commit; }
    std::string blob(const RemoteFile& file) const { return folder_ + "/blobs/" + file.hash(); }
    std::string lock(const RemoteFile& file) const { return locks_ + "/" + file.hash() + ".lock"; }

    /// Empty if unknown.
    std::string main_commit() const;
    void set_main_commit(const std::string& commit) const;

    /// Every commit with a snapshot, the most recently changed first.
    std::vector<std::string> commits() const;

    /// Nothing if it was never saved or is damaged.
    std::optional<Listing> listing(const std::string& commit) const;
    void save(const Listing& listing) const;

    /// Puts a downloaded blob in a snapshot.
    void link(const std::string& commit, const std::string& path, const RemoteFile& file, bool uses_links) const;

private:
    std::string folder_, locks_;
};

/// As owner/name, in order.
std::vector<std::string> cached_repositories(const std::string& cache_folder);

/// The files that are in a folder and below, with their sizes and without hashes.
Listing list_folder(const std::string& folder);

}  // namespace tenon::models
