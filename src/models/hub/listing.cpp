#include "models/hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/hub/digest.h"
#include "models/hub/http.h"
#include "models/json.h"

namespace tenon::models {
namespace {

using nlohmann::json;

/// Whether the path stays inside the folder that it is joined to, and can be shown on a terminal.
bool is_safe(std::string_view path) {
    if (std::ranges::any_of(path, [](uint8_t c) { return c < ' ' || c == 0x7F || c == '\\'; })) return false;
    const std::string padded = format("/{}/", path);
    return std::ranges::none_of(std::array{"//", "/./", "/../"},
                                [&](const char* part) { return padded.find(part) != std::string::npos; });
}

[[noreturn]] void fail_unreadable(const std::string& repository) {
    throw NetworkError(
        format("the hub's answer for {} is not a list of files. Is a proxy or a login page in the way?", repository),
        NetworkError::Outlook::lasting);
}

uint64_t size_in(const json& entry, const std::string& repository) {
    if (!entry.at("size").is_number_unsigned()) fail_unreadable(repository);
    return entry.at("size").get<uint64_t>();
}

json json_or_null(const std::string& body) {
    try {
        return parse_json(body, "the answer");
    } catch (const Error&) {
        return nullptr;
    }
}

/// From a header such as `<https://...>; rel="next"`.
std::string next_page(const std::string& links) {
    const size_t relation = links.find("rel=\"next\"");
    if (relation == std::string::npos) return {};
    const size_t start = links.rfind('<', relation) + 1;
    return links.substr(start, links.find('>', start) - start);
}

std::string newest_commit(HttpClient& http, const std::string& api, double timeout) {
    const Response response = http.fetch({.url = api + "/revision/main", .timeout = timeout});
    const json details = json_or_null(response.body);
    const auto sha = details.find("sha");
    if (!response.ok() || sha == details.end() || !sha->is_string()) return {};
    return is_hex(sha->get<std::string>(), 40) ? sha->get<std::string>() : std::string();
}

}  // namespace

void Listing::add(const std::string& path, RemoteFile file) {
    if (is_safe(path)) files[path] = std::move(file);
}

void Listing::add_page(const std::string& body, const std::string& repository) {
    try {
        const json entries = json_or_null(body);
        if (!entries.is_array()) fail_unreadable(repository);
        for (const json& entry : entries) {
            if (entry.value("type", "file") != "file") continue;
            RemoteFile file{size_in(entry, repository), entry.value("oid", ""), {}, {}};
            if (const auto lfs = entry.find("lfs"); lfs != entry.end() && lfs->is_object()) {
                file.lfs_sha256 = lfs->at("oid").get<std::string>();
                if (lfs->contains("size")) file.size = size_in(*lfs, repository);
            }
            if (const auto xet = entry.find("xetHash"); xet != entry.end() && xet->is_string()) {
                file.xet_hash = xet->get<std::string>();
            }
            add(entry.at("path").get<std::string>(), std::move(file));
        }
    } catch (const json::exception&) {
        fail_unreadable(repository);
    }
}

Listing fetch_listing(HttpClient& http, const HubEnvironment& environment, const std::string& repository,
                      const std::string& commit, double timeout) {
    const std::string api = format("{}/api/models/{}", environment.endpoint, repository);
    Listing listing;
    listing.commit = commit.empty() ? newest_commit(http, api, timeout) : commit;
    listing.revision = listing.commit.empty() ? "main" : listing.commit;

    const auto first_page = [&] { return format("{}/tree/{}?recursive=true&expand=false", api, listing.revision); };
    Response page = http.fetch({.url = first_page(), .timeout = timeout});
    if (page.status == 404 && commit.empty() && listing.revision != "main") {
        listing.revision = "main";  // A mirror may keep only that.
        page = http.fetch({.url = first_page(), .timeout = timeout});
    }
    for (int pages = 1;; ++pages) {
        if (!page.ok()) http.fail_with_status(page, repository);
        listing.add_page(page.body, repository);
        const std::string next = next_page(page.header("link"));
        if (next.empty()) break;
        require(pages < 1000, "the hub's list of the files of {} has no end", repository);
        page = http.fetch({.url = next, .timeout = timeout});
    }

    if (listing.commit.empty() && !listing.files.empty()) {
        const std::string url = file_url(environment, repository, "main", listing.files.begin()->first);
        listing.commit = http.fetch({.url = url, .timeout = timeout, .head = true}).header("x-repo-commit");
    }
    if (!is_hex(listing.commit, 40)) {
        // The snapshot still needs a name that changes with its files.
        Digest digest(Digest::Kind::sha1);
        for (const auto& [path, file] : listing.files) digest.add(format("{} {}\n", file.hash(), path));
        listing.commit = digest.finish();
    }
    return listing;
}

std::string file_url(const HubEnvironment& environment, const std::string& repository, const std::string& revision,
                     const std::string& path) {
    return format("{}/{}/resolve/{}/{}", environment.endpoint, repository, revision, escape_path(path));
}

bool is_hex(std::string_view text, size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace tenon::models
