#pragma once

#include <array>
#include <climits>
#include <string_view>

#include "exec/elf_file.h"

// What `tenon exec` needs to know about a client's files. Like ElfFile, none of it allocates.
namespace tenon::exec {

/// The exit status of a refusal: the shell's for a program that was found but cannot be run.
inline constexpr int refused_status = 126;

using Path = std::array<char, PATH_MAX>;

/// Empty if the result would be too long.
Path join(std::string_view folder, std::string_view name);
std::string_view folder_of(std::string_view path);
std::string_view name_of(std::string_view path);

/// The program that a shell would start. Empty if there is none.
Path find_in_path(std::string_view name);

/// Every ggml, however stripped, has the name of its function ggml_new_object in an error message.
bool has_ggml_inside(const ElfFile& file);

/// If the file has a copy of ggml inside it, says so on stderr and returns true.
bool report_built_in_ggml(const ElfFile& file, const char* path);

/// The same for a program about to be started, unless the dynamic loader will see it first. With `search`, a name
/// without a slash is looked up in PATH.
bool report_fully_static_client(const char* program, bool search);

/// Writes one line to stderr.
[[gnu::format(printf, 1, 2)]] void report(const char* pattern, ...);

}  // namespace tenon::exec
