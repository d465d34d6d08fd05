// The module's second role, as a preloaded library: it stands in for the functions that start programs, to catch
// the two kinds of child that the loader would hide from us. One is given an environment without LD_AUDIT; the
// other is fully static, and never meets the loader.

#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>

#include "exec/environment.h"
#include "exec/inspect.h"

using namespace tenon::exec;

namespace {

struct Originals {
    const char* module_path;
    decltype(&::execve) execve;
    decltype(&::execvpe) execvpe;
    decltype(&::posix_spawn) posix_spawn;
    decltype(&::posix_spawnp) posix_spawnp;
};
Originals found;

template <class Function>
void find_next(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
}

// Done at start-up, because the loader's functions are not safe after a fork.
[[gnu::constructor]] void find_originals() {
    Dl_info self{};
    dladdr(&found, &self);
    find_next(found.execve, "execve");
    find_next(found.execvpe, "execvpe");
    find_next(found.posix_spawn, "posix_spawn");
    find_next(found.posix_spawnp, "posix_spawnp");
    found.module_path = self.dli_fname;
}

const Originals& originals() {
    // Another library's constructor may run before ours.
    if (found.module_path == nullptr) find_originals();
    return found;
}

int exec(const char* program, bool search, Words arguments, Words environment) {
    if (report_fully_static_client(program, search)) _exit(refused_status);
    return with_module_in(environment, originals().module_path, [&](Words extended) {
        return (search ? found.execvpe : found.execve)(program, arguments, extended);
    });
}

int spawn(pid_t* child, const char* program, bool search, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, Words arguments, Words environment) {
    if (report_fully_static_client(program, search)) return EPERM;
    return with_module_in(environment, originals().module_path, [&](Words extended) {
        return (search ? found.posix_spawnp : found.posix_spawn)(child, program, actions, attributes, arguments,
                                                                 extended);
    });
}

}  // namespace

#pragma GCC visibility push(default)

int execve(const char* path, Words arguments, Words environment) noexcept {
    return exec(path, false, arguments, environment);
}

int execv(const char* path, Words arguments) noexcept {
    return exec(path, false, arguments, environ);
}

int execvpe(const char* name, Words arguments, Words environment) noexcept {
    return exec(name, true, arguments, environment);
}

int execvp(const char* name, Words arguments) noexcept {
    return exec(name, true, arguments, environ);
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Words arguments, Words environment) {
    return spawn(child, path, false, actions, attributes, arguments, environment);
}

int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Words arguments, Words environment) {
    return spawn(child, name, true, actions, attributes, arguments, environment);
}

#pragma GCC visibility pop
