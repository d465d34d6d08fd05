// The part of `tenon exec` that lives in the client, and in every process between the two: see rtld-audit(7).
//
// The dynamic loader shows us each file that it is about to try. When that is one of ggml's, we learn from it which
// release the client was built for, and have the loader open ours instead. LD_LIBRARY_PATH would lose to a client's
// RPATH; preloading our libraries would miss dlopen() by path, and would never see the file that tells the release.
// We also tell our library where the program's own GPU back ends are, and let it open those.

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "exec/environment.h"
#include "exec/installation.h"
#include "exec/stand_in.h"
#include "releases/plugins.h"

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

[[noreturn]] void refuse(const Path& reason) {
    report("%s", reason.data());
    _exit(refused_status);
}

StandIn& stand_in_for(const Path& base) {
    const std::span known = std::span(stand_ins).first(stand_in_count);
    auto found = std::ranges::find(known, base, &StandIn::replaced);
    if (found != known.end()) return *found;

    Path refusal;
    const std::optional<releases::Client> served = identify_client(base.data(), program_name(), refusal);
    if (!served) refuse(refusal);
    const releases::Client client = *served;
    found = std::ranges::find(known, client, &StandIn::client);
    if (found != known.end()) {
        found->replaced = base;
        return *found;
    }
    if (stand_in_count == stand_ins.size()) {
        report("%s uses more than %zu releases of ggml at once", program_name(), stand_ins.size());
        _exit(refused_status);
    }
    const Path path = known.empty() ? our_library : copy_in_memory(our_library.data());
    if (path[0] == '\0') {
        report("cannot copy %s for a second release of ggml: %s", our_library.data(), std::strerror(errno));
        _exit(refused_status);
    }
    return stand_ins[stand_in_count++] = {client, path, base};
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

/// The loader takes $ORIGIN in our library's search path for the folder of the file that it replaced, and so would miss
/// the libraries that a wheel brings for it.
const char* find_own_dependency(const char* name) {
    static Path found;
    constexpr std::string_view origin = "$ORIGIN/";
    const ElfFile library(our_library.data());
    for (std::string_view rest = library.search_path(); !rest.empty();) {
        const std::string_view entry = rest.substr(0, rest.find(':'));
        rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
        if (!entry.starts_with(origin)) continue;
        found = join(join(folder_of(our_library.data()), entry.substr(origin.size())).data(), name);
        if (access(found.data(), F_OK) == 0) return found.data();
    }
    return name;
}

const char* substitute(const char* candidate, const link_map* requester) {
    passed_plugin = false;
    if (candidate == module_name) return our_module.data();
    // A bare name is only the request. Each place where the loader looks for it follows.
    if (std::strchr(candidate, '/') == nullptr)
        return stand_in_loaded_as(requester) != nullptr ? find_own_dependency(candidate) : candidate;
    if (!is_ggml_library(candidate) || access(candidate, F_OK) != 0) return candidate;
    passed_plugin = stand_in_loaded_as(requester) != nullptr;
    if (passed_plugin) return candidate;

    const Path base = base_library_beside(candidate);
    if (base[0] != '\0') {
        chosen = &stand_in_for(base);
        note_plugins(chosen->installation, candidate);
        if (chosen->loaded != nullptr) write_export(*chosen, releases::installation_symbol, chosen->installation);
    } else if (chosen == nullptr) {
        refuse(release_refusal(candidate, std::nullopt, program_name()));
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
    our_library = join(folder_of(self.dli_fname), stand_in_name);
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
