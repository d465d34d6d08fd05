// The hub's list of a repository's files, the cache's copy of it, and the choice among them. No request is made.

#include <filesystem>

#include "fuzz/harness.h"
#include "models/hub/cache.h"
#include "models/hub/selection.h"
#include "models/hub/text_file.h"

namespace tenon::fuzz {
namespace {

bool stays_inside(const std::string& name) {
    return (std::filesystem::path("/folder") / name).lexically_normal().string().starts_with("/folder/") &&
           name.find('\0') == std::string::npos;
}

void choose_from(const models::Listing& listing, const std::string& tag) {
    for (const auto& entry : listing.files) expect(stays_inside(entry.first), "a listed file is in the snapshot");
    models::gather_model({"owner/name", tag}, listing, scratch_folder(), {}, [&](const std::string& path) {
        expect(listing.files.contains(path), "only listed files are fetched");
    });
}

}  // namespace

void attempt(std::string_view input) {
    const std::string commit(40, 'a');
    const std::string saved = "models--owner--name/trees/" + commit + ".json";
    put_files(input, {"answer", "tag", "model.safetensors.index.json", saved});
    std::string tag;
    succeeds([&] { tag = models::read_file(scratch_folder() + "/tag"); });

    const models::RepositoryCache cache(scratch_folder(), "owner/name");
    if (const auto listing = cache.listing(commit)) return choose_from(*listing, tag);

    models::Listing listing{commit, commit, {}};
    listing.add_page(models::read_file(scratch_folder() + "/answer"), "owner/name");
    choose_from(listing, tag);
}

}  // namespace tenon::fuzz
