#include "exec/stand_in.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "exec/advice.h"
#include "exec/installation.h"
#include "releases/table.h"

namespace tenon::exec {
namespace {

/// A path that is too long is left empty.
void assign(releases::Installation::Path& to, const char* path) {
    Path real;
    if (realpath(path, real.data()) != nullptr && std::strlen(real.data()) < to.size())
        std::copy_n(real.data(), to.size(), to.data());
}

void note_plugin(releases::Installation& installation, const char* path) {
    for (releases::Installation::Path& known : installation.linked) {
        if (known[0] == '\0') return assign(known, path);
        if (releases::plugin_kind_of(known.data()) == releases::plugin_kind_of(path)) return;
    }
}

}  // namespace

Path release_refusal(const char* library, std::optional<releases::Version> release, const char* program) {
    std::array<char, 64> which{"an old or unknown release of ggml"};
    if (release) {
        std::snprintf(which.data(), which.size(), "ggml %d.%d.%d", release->major, release->minor, release->patch);
    }
    Path text;
    std::snprintf(text.data(), text.size(), "%s was built for %s (%s). Tenon serves ggml %s. %s", program, which.data(),
                  library, releases::served_in_words, advice_for(library, program).with_served_release);
    return text;
}

std::optional<releases::Client> identify_client(const char* base_library, const char* program, Path& refusal) {
    const std::optional<releases::Version> release = release_of(base_library);
    if (!release || !releases::is_served(*release)) {
        refusal = release_refusal(base_library, release, program);
        return std::nullopt;
    }
    const std::optional<int> found = max_name_of(base_library);
    if (!found)
        report("cannot tell the GGML_MAX_NAME of %s, and takes it to be %d", base_library, releases::usual_max_name);
    const int max_name = found.value_or(releases::usual_max_name);
    if (max_name != releases::usual_max_name && max_name != releases::long_max_name) {
        std::snprintf(refusal.data(), refusal.size(),
                      "%s was built for ggml %d.%d.%d with GGML_MAX_NAME=%d (%s). Tenon serves %d and %d. %s", program,
                      release->major, release->minor, release->patch, max_name, base_library, releases::usual_max_name,
                      releases::long_max_name, advice_for(base_library, program).with_served_release);
        return std::nullopt;
    }
    return releases::Client{*release, rows_of(base_library, *release), max_name};
}

Path copy_in_memory(const char* library) {
    constexpr int longest_name = 249;
    Path name;
    std::snprintf(name.data(), name.size(), "%.*s", longest_name, library);
    const int copy = memfd_create(name.data(), MFD_CLOEXEC);
    const int original = open(library, O_RDONLY | O_CLOEXEC);
    ssize_t sent = 0;
    while ((sent = sendfile(copy, original, nullptr, INT_MAX)) > 0) continue;
    if (sent < 0) return {};
    close(original);
    std::snprintf(name.data(), name.size(), "/proc/self/fd/%d", copy);
    return name;
}

void note_plugins(releases::Installation& installation, const char* library) {
    assign(installation.folder, join(folder_of(library), ".").data());
    if (releases::plugin_kind_of(library) != nullptr) return note_plugin(installation, library);
    const ElfFile file(library);
    for (const releases::PluginKind& kind : releases::plugin_kinds) {
        std::array<char, 32> stem{};
        std::snprintf(stem.data(), stem.size(), "libggml-%.*s", static_cast<int>(kind.name.size()), kind.name.data());
        const std::string_view needed = file.needed(stem.data());
        if (releases::plugin_kind_of(needed) == &kind)
            note_plugin(installation, join(folder_of(library), needed).data());
    }
}

}  // namespace tenon::exec
