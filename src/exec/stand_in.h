#pragma once

#include <optional>

#include "exec/inspect.h"
#include "releases/client.h"
#include "releases/plugins.h"

// Preparing one of our libraries to stand for a program's ggml. None of this allocates.
namespace tenon::exec {

/// The library that has no soname, and serves whichever release it is told.
inline constexpr char stand_in_name[] = "libggml-base-any.so";

/// What `program` was built for, by its libggml-base. If that is not served: nothing, and the reason in `refusal`.
std::optional<releases::Client> identify_client(const char* base_library, const char* program, Path& refusal);

Path release_refusal(const char* library, std::optional<releases::Version> release, const char* program);

/// The loader opens a file once, so each further stand-in is a copy in memory. It is named for the file, so that it can
/// find the modules beside that. Empty on failure, with errno set.
Path copy_in_memory(const char* library);

/// Notes the back ends that stock ggml would have listed once it had this library.
void note_plugins(releases::Installation& installation, const char* library);

}  // namespace tenon::exec
