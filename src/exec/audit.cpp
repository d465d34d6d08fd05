// The part of `tenon exec` that lives in the client, and in every process between the two: see rtld-audit(7).
//
// The dynamic loader shows us each file that it is about to try. When that is one of ggml's, we learn from it which
// release the client was built for, and have the loader open ours instead. LD_LIBRARY_PATH would lose to a client's
// RPATH; preloading our libraries would miss dlopen() by path, and would never see the file that tells the release.
// We also tell our library where the program's own GPU back ends are, and let it open those.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <span>

#include "exec/advice.h"
#include "exec/environment.h"
#include "exec/installation.h"
#include "releases/plugins.h"
#include "releases/table.h"

namespace tenon::exec {
namespace {

/// One of our libraries, standing for all those of one ggml. A process may have several, as when Python has imported
/// two packages that each bring their own.
struct StandIn {
    releases::Client client;
    Path path;
    /// The libggml-base that it last stood for.
    Path replaced;
    releases::Installation installation = {};
    /// Null while it is not loaded.
    const link_map* loaded = nullptr;
};

// The loader holds its lock while it calls us, so these need none.
Path our_module;
Path our_library;
std::array<StandIn, 8> stand_ins;
size_t stand_in_count = 0;
/// The one that the loader was last sent to.
StandIn* chosen = nullptr;
/// Whether the loader was last let through to one of the program's own back ends.
bool passed_plugin = false;

const char* program_name() {
    return reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

[[noreturn]] void refuse_release(const char* library, std::optional<releases::Version> release) {
    std::array<char, 64> which{"an old or unknown release of ggml"};
    if (release) {
        std::snprintf(which.data(), which.size(), "ggml %d.%d.%d", release->major, release->minor, release->patch);
    }
    report("%s was built for %s (%s). Tenon serves ggml %s. %s", program_name(), which.data(), library,
           releases::served_in_words, advice_for(library, program_name()).with_served_release);
    _exit(refused_status);
}

releases::Client served_client_or_exit(const char* base) {
    const std::optional<releases::Version> release = release_of(base);
    if (!release || !releases::is_served(*release)) refuse_release(base, release);
    const std::optional<int> found = max_name_of(base);
    if (!found) report("cannot tell the GGML_MAX_NAME of %s, and takes it to be %d", base, releases::usual_max_name);
    const int max_name = found.value_or(releases::usual_max_name);
    if (max_name != releases::usual_max_name && max_name != releases::long_max_name) {
        report("%s was built for ggml %d.%d.%d with GGML_MAX_NAME=%d (%s). Tenon serves %d and %d. %s", program_name(),
               release->major, release->minor, release->patch, max_name, base, releases::usual_max_name,
               releases::long_max_name, advice_for(base, program_name()).with_served_release);
        _exit(refused_status);
    }
    return {*release, rows_of(base, *release), max_name};
}

/// The loader opens a file once, so each further stand-in is a copy in memory. It is named for the file, so that it can
/// find the modules beside that.
Path copy_of_our_library() {
    constexpr size_t longest_name = 249;
    Path name = our_library;
    name[longest_name] = '\0';
    const int copy = memfd_create(name.data(), MFD_CLOEXEC);
    const int original = open(our_library.data(), O_RDONLY | O_CLOEXEC);
    ssize_t sent = 0;
    while ((sent = sendfile(copy, original, nullptr, INT_MAX)) > 0) continue;
    if (sent < 0) {
        report("cannot copy %s for a second release of ggml: %s", our_library.data(), std::strerror(errno));
        _exit(refused_status);
    }
    close(original);
    std::snprintf(name.data(), name.size(), "/proc/self/fd/%d", copy);
    return name;
}

StandIn& stand_in_for(const Path& base) {
    const std::span known = std::span(stand_ins).first(stand_in_count);
    auto found = std::ranges::find(known, base, &StandIn::replaced);
    if (found != known.end()) return *found;

    const releases::Client client = served_client_or_exit(base.data());
    found = std::ranges::find(known, client, &StandIn::client);
    if (found != known.end()) {
        found->replaced = base;
        return *found;
    }
    if (stand_in_count == stand_ins.size()) {
        report("%s uses more than %zu releases of ggml at once", program_name(), stand_ins.size());
        _exit(refused_status);
    }
    return stand_ins[stand_in_count++] = {client, known.empty() ? our_library : copy_of_our_library(), base};
}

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

/// Notes the back ends that stock ggml would have listed once it had this library.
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

template <class Value>
void write_export(const StandIn& stand_in, const char* symbol, const Value& value) {
    if (const auto offset = ElfFile(our_library.data()).exported(symbol))
        *reinterpret_cast<Value*>(stand_in.loaded->l_addr + *offset) = value;
}

StandIn* stand_in_loaded_as(const link_map* object) {
    const auto found = std::ranges::find(stand_ins, object, &StandIn::loaded);
    return object != nullptr && found != stand_ins.end() ? &*found : nullptr;
}

const char* substitute(const char* candidate, const link_map* requester) {
    passed_plugin = false;
    if (candidate == module_name) return our_module.data();
    // A bare name is only the request. Each place where the loader looks for it follows.
    if (!is_ggml_library(candidate) || std::strchr(candidate, '/') == nullptr || access(candidate, F_OK) != 0)
        return candidate;
    passed_plugin = stand_in_loaded_as(requester) != nullptr;
    if (passed_plugin) return candidate;

    const Path base = base_library_beside(candidate);
    if (base[0] != '\0') {
        chosen = &stand_in_for(base);
        note_plugins(chosen->installation, candidate);
        if (chosen->loaded != nullptr) write_export(*chosen, releases::installation_symbol, chosen->installation);
    } else if (chosen == nullptr) {
        refuse_release(candidate, std::nullopt);
    }
    const releases::PluginKind* const kind = releases::plugin_kind_of(candidate);
    passed_plugin = kind != nullptr && !kind->is_stood_in_for;
    return passed_plugin ? candidate : chosen->path.data();
}

void check_loaded(const link_map& object) {
    if (passed_plugin) return;
    // The loader knows our library by the name of the file that it replaced, or by the path that we gave.
    if (chosen != nullptr && (is_ggml_library(object.l_name) || std::strcmp(object.l_name, chosen->path.data()) == 0)) {
        chosen->loaded = &object;
        write_export(*chosen, releases::client_symbol, chosen->client);
        write_export(*chosen, releases::installation_symbol, chosen->installation);
        return;
    }
    const bool is_program = object.l_name[0] == '\0';
    const ElfFile file(is_program ? "/proc/self/exe" : object.l_name);
    if (report_built_in_ggml(file, is_program ? program_name() : object.l_name)) _exit(refused_status);
}

}  // namespace
}  // namespace tenon::exec

using namespace tenon::exec;

#pragma GCC visibility push(default)

unsigned la_version(unsigned version) {
    Dl_info self{};
    if (dladdr(&our_module, &self) == 0) {
        report("cannot find Tenon's libraries");
        _exit(refused_status);
    }
    our_module = join(folder_of(self.dli_fname), module_name);
    our_library = join(folder_of(self.dli_fname), "libggml-base-any.so");
    return std::min<unsigned>(version, LAV_CURRENT);
}

char* la_objsearch(const char* name, uintptr_t* cookie, unsigned /*flag*/) {
    return const_cast<char*>(substitute(name, reinterpret_cast<const link_map*>(*cookie)));
}

unsigned la_objopen(link_map* object, Lmid_t /*namespace*/, uintptr_t* /*cookie*/) {
    check_loaded(*object);
    return 0;
}

unsigned la_objclose(uintptr_t* cookie) {
    if (StandIn* const closed = stand_in_loaded_as(reinterpret_cast<const link_map*>(*cookie)))
        closed->loaded = nullptr;
    return 0;
}

#pragma GCC visibility pop
