#pragma once

#include <optional>

#include "exec/inspect.h"
#include "releases/client.h"

// What a client's own ggml libraries tell about it. None of this allocates.
namespace tenon::exec {

/// Whether this is the name of libggml, libggml-base or one of ggml's back-end libraries. Wheels add a hash to each.
bool is_ggml_library(std::string_view path);

/// The libggml-base that `library` was built with; empty if there is none beside it.
Path base_library_beside(const char* library);

std::optional<releases::Version> release_of(const char* base_library);

/// See releases::Client.
int rows_of(const char* base_library, releases::Version release);

/// Its GGML_MAX_NAME. To learn that, a child process calls the library's ggml_tensor_overhead. Empty if that needs
/// more than its own code, as it does when built with a sanitizer.
std::optional<int> max_name_of(const char* base_library);

}  // namespace tenon::exec
