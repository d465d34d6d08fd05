#include "exec/installation.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <span>

#include "releases/table.h"

namespace tenon::exec {
namespace {

using releases::Version;

constexpr std::string_view base_stem = "libggml-base";

/// Reads "0.12.0", also with a suffix such as "-dev".
std::optional<Version> parse_release(std::string_view text) {
    Version release{};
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
std::optional<Version> release_in_name(const char* library) {
    Path real;
    if (realpath(library, real.data()) == nullptr) return std::nullopt;
    const std::string_view name = name_of(real.data());
    const size_t suffix = name.find(".so.");
    return suffix != std::string_view::npos ? parse_release(name.substr(suffix + 4)) : std::nullopt;
}

/// Packages that cannot hold links, such as Python's, have copies instead. There we look for the literal that
/// ggml_version() returns, and trust it if nothing else looks like it.
std::optional<Version> release_in_constants(const ElfFile& library) {
    if (!library.exported("ggml_version")) return std::nullopt;
    std::optional<Version> found;
    for (std::string_view rest = library.constants(); !rest.empty();) {
        const std::string_view literal = rest.substr(0, rest.find('\0'));
        rest.remove_prefix(std::min(literal.size() + 1, rest.size()));
        const std::optional<Version> release = parse_release(literal);
        if (release && found && *release != *found) return std::nullopt;
        if (release) found = release;
    }
    return found;
}

/// What ggml_tensor_overhead() has besides the name: the rest of a tensor, and the header of an object in a context.
constexpr size_t overhead_without_name = sizeof(ggml_tensor) - GGML_MAX_NAME + 4 * sizeof(size_t);

/// For a child process, which takes any crash with it.
size_t call_tensor_overhead(const ElfFile& library, uintptr_t function) {
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL}) std::signal(fault, [](int) { _exit(1); });
    std::byte* const image = library.lay_out();
    return image != nullptr ? reinterpret_cast<size_t (*)()>(image + function)() : 0;
}

}  // namespace

bool is_ggml_library(std::string_view path) {
    const std::string_view name = name_of(path);
    return name.starts_with("libggml.so") || (name.starts_with("libggml-") && name.find(".so") != name.npos);
}

Path base_library_beside(const char* library) {
    const std::string_view folder = folder_of(library);
    if (name_of(library).starts_with(base_stem)) return join(folder, name_of(library));
    // A folder may hold several releases, so the name is taken from the library itself.
    const ElfFile file(library);
    const std::string_view needed = file.needed(base_stem);
    const Path path = join(folder, needed);
    return !needed.empty() && access(path.data(), F_OK) == 0 ? path : Path{};
}

std::optional<Version> release_of(const char* base_library) {
    const ElfFile base(base_library);
    if (base.exported("tenon_version"))
        return name_of(base_library).ends_with(".so.1") ? Version{1, 0, 0} : Version{0, 12, 0};
    const std::optional<Version> named = release_in_name(base_library);
    return named ? named : release_in_constants(base);
}

int rows_of(const char* base_library, Version release) {
    const ElfFile base(base_library);
    int rows = releases::rows_up_to(release);
    if (base.exported("tenon_version")) return rows;
    for (const releases::Release& next : std::span(releases::table).subspan(rows)) {
        if (next.new_function == nullptr || !base.exported(next.new_function)) break;
        ++rows;
    }
    return rows;
}

std::optional<int> max_name_of(const char* base_library) {
    const ElfFile library(base_library);
    const std::optional<uintptr_t> function = library.exported("ggml_tensor_overhead");
    // A program that is linked with Tenon says so itself.
    if (!function || library.exported("tenon_version")) return releases::usual_max_name;

    // Shared memory, since the program may have asked never to be told of its children's exit status.
    void* const shared = mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return std::nullopt;
    const pid_t child = fork();
    if (child == 0) {
        *static_cast<size_t*>(shared) = call_tensor_overhead(library, *function);
        _exit(0);
    }
    while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
    const size_t overhead = *static_cast<size_t*>(shared);
    munmap(shared, sizeof(size_t));
    return overhead > overhead_without_name ? std::optional(static_cast<int>(overhead - overhead_without_name))
                                            : std::nullopt;
}

}  // namespace tenon::exec
