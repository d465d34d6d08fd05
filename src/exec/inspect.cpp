#include "exec/inspect.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tenon::exec {
namespace {

/// Reads "0.12.0", also with a suffix such as "-dev".
std::optional<GgmlRelease> parse_release(std::string_view text) {
    GgmlRelease release{};
    const char* next = text.data();
    const char* const end = next + text.size();
    for (int* part : {&release.major, &release.minor, &release.patch}) {
        if (part != &release.major && (next == end || *next++ != '.')) return std::nullopt;
        const auto [after, error] = std::from_chars(next, end, *part);
        if (error != std::errc() || *part < 0) return std::nullopt;
        next = after;
    }
    return next == end || *next == '-' ? std::optional(release) : std::nullopt;
}

/// An installation links libggml-base.so.0 to libggml-base.so.0.12.0.
std::optional<GgmlRelease> release_in_name(const char* library) {
    Path real;
    if (realpath(library, real.data()) == nullptr) return std::nullopt;
    const std::string_view name = name_of(real.data());
    const size_t suffix = name.find(".so.");
    return suffix != std::string_view::npos ? parse_release(name.substr(suffix + 4)) : std::nullopt;
}

/// Packages that cannot hold links, such as Python's, have copies instead. There we look for the literal that
/// ggml_version() returns, and trust it if nothing else looks like it.
std::optional<GgmlRelease> release_in_constants(const ElfFile& library) {
    if (!library.exported("ggml_version")) return std::nullopt;
    std::optional<GgmlRelease> found;
    for (std::string_view rest = library.constants(); !rest.empty();) {
        const std::string_view literal = rest.substr(0, rest.find('\0'));
        rest.remove_prefix(std::min(literal.size() + 1, rest.size()));
        const std::optional<GgmlRelease> release = parse_release(literal);
        if (release && found && *release != *found) return std::nullopt;
        if (release) found = release;
    }
    return found;
}

bool is_file(const char* path) {
    struct stat status {};
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

Path base_library_beside(const char* library) {
    if (name_of(library).starts_with("libggml-base")) return join(folder_of(library), name_of(library));
    const Path versioned = join(folder_of(library), "libggml-base.so.0");
    return is_file(versioned.data()) ? versioned : join(folder_of(library), "libggml-base.so");
}

/// Every ggml, however stripped, has the name of its function ggml_new_object in an error message.
bool has_ggml_inside(const ElfFile& file) {
    // The last letter is compared apart, or this code would find itself.
    constexpr std::string_view stem = "ggml_new_objec";
    for (std::string_view rest = file.constants(); !rest.empty();) {
        const void* const found = memmem(rest.data(), rest.size(), stem.data(), stem.size());
        if (found == nullptr) break;
        rest.remove_prefix(static_cast<const char*>(found) - rest.data() + stem.size());
        if (rest.starts_with('t')) return true;
    }
    return false;
}

Path find_in_path(std::string_view name) {
    const char* const variable = std::getenv("PATH");
    for (std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin";;) {
        const std::string_view folder = rest.substr(0, rest.find(':'));
        const Path candidate = join(folder.empty() ? "." : folder, name);
        if (is_file(candidate.data()) && access(candidate.data(), X_OK) == 0) return candidate;
        if (folder.size() == rest.size()) return {};
        rest.remove_prefix(folder.size() + 1);
    }
}

}  // namespace

Path join(std::string_view folder, std::string_view name) {
    Path path{};
    if (folder.size() + 1 + name.size() >= path.size()) return path;
    char* const slash = std::ranges::copy(folder, path.data()).out;
    *slash = '/';
    std::ranges::copy(name, slash + 1);
    return path;
}

std::string_view folder_of(std::string_view path) {
    const size_t slash = path.rfind('/');
    return slash != std::string_view::npos ? path.substr(0, slash) : ".";
}

std::string_view name_of(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

bool is_ggml_library(std::string_view path) {
    const std::string_view name = name_of(path);
    return name.starts_with("libggml.so") || (name.starts_with("libggml-") && name.find(".so") != name.npos);
}

std::optional<GgmlRelease> release_of(const char* library) {
    const Path path = base_library_beside(library);
    const ElfFile base(path.data());
    if (base.exported("tenon_version")) return native_ggml_release;
    std::optional<GgmlRelease> release = release_in_name(path.data());
    if (!release) release = release_in_constants(base);
    // Builds between two releases carry the earlier number, and the op numbers changed between these two.
    if (release == GgmlRelease{0, 9, 7} && base.exported("ggml_gated_delta_net")) return GgmlRelease{0, 9, 8};
    return release;
}

bool report_built_in_ggml(const ElfFile& file, const char* path) {
    if (!has_ggml_inside(file)) return false;
    report(
        "%s has ggml linked in statically, so Tenon cannot replace it. Use a build made with -DBUILD_SHARED_LIBS=ON.",
        path);
    return true;
}

bool report_fully_static_client(const char* program, bool search) {
    if (program == nullptr) return false;
    Path found;
    if (search && std::strchr(program, '/') == nullptr) {
        found = find_in_path(program);
        program = found.data();
    }
    const ElfFile file(program);
    return file.is_fully_static() && report_built_in_ggml(file, program);
}

void report(const char* pattern, ...) {
    constexpr std::string_view prefix = "tenon exec: ";
    Path line{};
    prefix.copy(line.data(), prefix.size());
    va_list arguments;
    va_start(arguments, pattern);
    std::vsnprintf(line.data() + prefix.size(), line.size() - prefix.size(), pattern, arguments);
    va_end(arguments);
    const size_t length = std::strlen(line.data());
    line[length] = '\n';
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), length + 1);
}

}  // namespace tenon::exec
