#include "exec/inspect.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/escapes.h"
#include "exec/advice.h"

namespace tenon::exec {
namespace {

bool is_file(const char* path) {
    struct stat status {};
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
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

bool has_ggml_inside(const ElfFile& file) {
    // The last letter is compared apart, or this code would find itself.
    constexpr std::string_view stem = "ggml_new_objec";
    // A library may have hundreds of megabytes that its program never touches, and they must not all become resident.
    constexpr size_t piece_bytes = 1 << 20;
    const std::string_view constants = file.constants();
    for (size_t start = 0; start < constants.size(); start += piece_bytes) {
        for (std::string_view rest = constants.substr(start, piece_bytes + stem.size()); !rest.empty();) {
            const void* const found = memmem(rest.data(), rest.size(), stem.data(), stem.size());
            if (found == nullptr) break;
            rest.remove_prefix(static_cast<const char*>(found) - rest.data() + stem.size());
            if (rest.starts_with('t')) return true;
        }
        file.release_pages();
    }
    return false;
}

bool report_built_in_ggml(const ElfFile& file, const char* path) {
    if (!has_ggml_inside(file)) return false;
    const Advice advice = advice_for(path);
    report("%s has ggml linked in statically, so Tenon cannot replace it. %s", path, advice.with_shared_ggml);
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
    Path shown;
    size_t length = 0;
    escapes::write(line.data(), [&](std::string_view piece) {
        if (length + piece.size() < shown.size()) length += piece.copy(shown.data() + length, piece.size());
    });
    shown[length] = '\n';
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, shown.data(), length + 1);
}

}  // namespace tenon::exec
