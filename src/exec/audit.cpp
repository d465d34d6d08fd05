// The part of `tenon exec` that lives in the client, and in every process between the two: see rtld-audit(7).
//
// The dynamic loader shows us each file that it is about to try. When that is one of ggml's, we learn from it which
// release the client was built for, and have the loader open ours instead. LD_LIBRARY_PATH would lose to a client's
// RPATH; LD_PRELOAD would miss dlopen() by path, and would never see the file that tells the release.

#include <dlfcn.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "exec/inspect.h"

namespace tenon::exec {
namespace {

// The loader holds its lock while it calls us, so these need none.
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

// A fully static program never meets the loader, so it is checked as its parent starts it.

enum class Starter { execve, execv, execvp, execvpe, posix_spawn, posix_spawnp };

template <Starter>
uintptr_t original = 0;

template <Starter starter, bool search, class... Rest>
int checked_exec(const char* program, Rest... rest) {
    if (report_fully_static_client(program, search)) _exit(refused_status);
    return reinterpret_cast<int (*)(const char*, Rest...)>(original<starter>)(program, rest...);
}

using Words = char* const*;

template <Starter starter, bool search>
int checked_spawn(pid_t* child, const char* program, const posix_spawn_file_actions_t* actions,
                  const posix_spawnattr_t* attributes, Words arguments, Words environment) {
    if (report_fully_static_client(program, search)) return EPERM;
    return reinterpret_cast<decltype(&posix_spawn)>(original<starter>)(child, program, actions, attributes, arguments,
                                                                       environment);
}

template <Starter starter, class Function>
uintptr_t wrap(uintptr_t address, Function* wrapper) {
    // posix_spawn has two versions, and the wrapper can stand for only one.
    if (original<starter> != 0 && original<starter> != address) return address;
    original<starter> = address;
    return reinterpret_cast<uintptr_t>(wrapper);
}

uintptr_t bind(std::string_view symbol, uintptr_t address) {
    using S = Starter;
    if (symbol == "execve") return wrap<S::execve>(address, checked_exec<S::execve, false, Words, Words>);
    if (symbol == "execv") return wrap<S::execv>(address, checked_exec<S::execv, false, Words>);
    if (symbol == "execvp") return wrap<S::execvp>(address, checked_exec<S::execvp, true, Words>);
    if (symbol == "execvpe") return wrap<S::execvpe>(address, checked_exec<S::execvpe, true, Words, Words>);
    if (symbol == "posix_spawn") return wrap<S::posix_spawn>(address, checked_spawn<S::posix_spawn, false>);
    if (symbol == "posix_spawnp") return wrap<S::posix_spawnp>(address, checked_spawn<S::posix_spawnp, true>);
    return address;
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
    our_base = join(folder_of(self.dli_fname), "libggml-base.so.0");
    our_forwarder = join(folder_of(self.dli_fname), "libggml.so.0");
    return std::min<unsigned>(version, LAV_CURRENT);
}

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
    return const_cast<char*>(substitute(name));
}

unsigned la_objopen(link_map* object, Lmid_t /*namespace*/, uintptr_t* /*cookie*/) {
    check_loaded(*object);
    return LA_FLG_BINDFROM | (name_of(object->l_name).starts_with("libc.so") ? LA_FLG_BINDTO : 0);
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, uintptr_t* /*from*/, uintptr_t* /*to*/, unsigned* flags,
                       const char* name) {
    *flags |= LA_SYMB_NOPLTENTER | LA_SYMB_NOPLTEXIT;
    return tenon::exec::bind(name, symbol->st_value);
}

#pragma GCC visibility pop
