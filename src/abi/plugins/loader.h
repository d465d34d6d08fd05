#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ggml-backend.h"

// Finding and opening the libraries of a program's own back ends.
namespace tenon::abi::plugins {

/// Those that the program is linked with, if `tenon exec` has told us.
std::vector<std::string> linked_libraries();

/// Those that ggml_backend_load_all would open: in `folder`, or if that is null in the program's usual places.
std::vector<std::string> loadable_libraries(const char* folder);

/// Whether TENON_GPU lets that one be used without being asked for by name.
bool is_wanted(const std::string& path);

/// Null if it has no device on this machine. If one of its kind is open already, it gives that one's entry. Throws if
/// it is no plug-in for the client's release. It is never closed.
ggml_backend_reg_t open_library(const std::string& path);

/// Throws unless it is a plug-in's entry for the client's release.
void require_api_version(ggml_backend_reg_t reg);

/// The function of that name in the open plug-in whose functions have that prefix, or null.
void* find_function(std::string_view prefix, const char* name, const void* own);

/// Tenon has some of a plug-in's functions too, and the dynamic loader gives those even to the plug-in itself. So each
/// begins by looking for its namesake.
template <class Function>
Function* namesake(std::string_view prefix, const char* name, Function* own) {
    return reinterpret_cast<Function*>(find_function(prefix, name, reinterpret_cast<const void*>(own)));
}

}  // namespace tenon::abi::plugins

#define TENON_PASS_TO_PLUGIN(prefix, function, ...) \
    if (auto* const theirs = tenon::abi::plugins::namesake(prefix, #function, function)) return theirs(__VA_ARGS__)
