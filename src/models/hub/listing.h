#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tenon::models {

class HttpClient;
struct HubEnvironment;

struct RemoteFile {
    uint64_t size = 0;
    std::string git_sha1;
    std::string lfs_sha256;  ///< empty for a file kept in git itself
    std::string xet_hash;    ///< kept for the Python client

    /// The hash of the content, which is also its name in the cache.
    const std::string& hash() const { return lfs_sha256.empty() ? git_sha1 : lfs_sha256; }
};

/// The files of a repository at one commit.
struct Listing {
    std::string commit;
    /// How to ask for these files: the commit, or "main" from a mirror that does not tell it.
    std::string revision;
    std::map<std::string, RemoteFile> files;  ///< by path; every path is safe

    /// Leaves out a file whose path is not safe.
    void add(const std::string& path, RemoteFile file);
    /// Adds the files in one answer of the hub's.
    void add_page(const std::string& body, const std::string& repository);
};

/// Asks the hub once. An empty `commit` means the newest of the main branch.
Listing fetch_listing(HttpClient& http, const HubEnvironment& environment, const std::string& repository,
                      const std::string& commit, double timeout);

std::string file_url(const HubEnvironment& environment, const std::string& repository, const std::string& revision,
                     const std::string& path);

bool is_hex(std::string_view text, size_t digits);

}  // namespace tenon::models
