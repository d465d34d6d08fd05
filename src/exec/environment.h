#pragma once

#include <alloca.h>

#include <cstddef>
#include <string_view>

namespace tenon::exec {

/// The file name of the library that `tenon exec` puts into every process.
inline constexpr std::string_view module_name = "libtenon-exec.so";

using Words = char* const*;

/// The bytes that `write_environment` needs.
size_t environment_room(Words original, std::string_view module_path);

/// A copy of `original`, which may be null, whose LD_AUDIT and LD_PRELOAD both have the module.
Words write_environment(Words original, std::string_view module_path, void* room);

/// Calls `start` with that copy. It is on the stack, because the caller may be the child of a vfork.
template <class Start>
int with_module_in(Words original, std::string_view module_path, Start start) {
    void* const room = alloca(environment_room(original, module_path));
    return start(write_environment(original, module_path, room));
}

}  // namespace tenon::exec
