// The part of `tenon exec` that lives in the client, and in every process between the two: see rtld-audit(7).
//
// The dynamic loader shows us each file that it is about to try. When that is one of ggml's, we learn from it which
// release the client was built for, and have the loader open ours instead. LD_LIBRARY_PATH would lose to a client's
// RPATH; preloading our libraries would miss dlopen() by path, and would never see the file that tells the release.

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "exec/environment.h"
#include "exec/inspect.h"

namespace tenon::exec {
namespace {

// The loader holds its lock while it calls us, so these need none.
Path our_module;
Path our_base;
Path our_forwarder;
std::optional<GgmlRelease> client_release;

const char* program_name() {
    return reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

GgmlRelease served_release_or_exit(const char* library) {
    const std::optional<GgmlRelease> release = release_of(library);
    if (release && oldest_served <= *release && *release <= newest_served) return *release;
    std::array<char, 64> which{"an old or unknown release of ggml"};
    if (release) {
        std::snprintf(which.data(), which.size(), "ggml %d.%d.%d", release->major, release->minor, release->patch);
    }
    report("%s was built for %s (%s). Tenon serves ggml %d.%d.%d to %d.%d.%d.", program_name(), which.data(), library,
           oldest_served.major, oldest_served.minor, oldest_served.patch, newest_served.major, newest_served.minor,
           newest_served.patch);
    _exit(refused_status);
}

const char* substitute(const char* candidate) {
    if (candidate == module_name) return our_module.data();
    if (!is_ggml_library(candidate)) return candidate;
    if (!client_release) {
        // A bare name is only the request. Each place where the loader looks for it follows.
        if (std::strchr(candidate, '/') == nullptr || access(candidate, F_OK) != 0) return candidate;
        client_release = served_release_or_exit(candidate);
    }
    return name_of(candidate).starts_with("libggml-base") ? our_base.data() : our_forwarder.data();
}

void check_loaded(const link_map& object) {
    // The loader may know our library by the name of the file that it replaced.
    if (client_release && is_ggml_library(object.l_name)) {
        if (!name_of(object.l_name).starts_with("libggml-base")) return;
        if (const auto offset = ElfFile(our_base.data()).exported("tenon_client_release")) {
            *reinterpret_cast<GgmlRelease*>(object.l_addr + *offset) = *client_release;
        }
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
    if (dladdr(&our_base, &self) == 0) {
        report("cannot find Tenon's libraries");
        _exit(refused_status);
    }
    our_module = join(folder_of(self.dli_fname), module_name);
    our_base = join(folder_of(self.dli_fname), "libggml-base.so.0");
    our_forwarder = join(folder_of(self.dli_fname), "libggml.so.0");
    return std::min<unsigned>(version, LAV_CURRENT);
}

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
    return const_cast<char*>(substitute(name));
}

unsigned la_objopen(link_map* object, Lmid_t /*namespace*/, uintptr_t* /*cookie*/) {
    check_loaded(*object);
    return 0;
}

#pragma GCC visibility pop
