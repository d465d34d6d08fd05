#include "exec/environment.h"

#include <algorithm>
#include <array>
#include <span>

namespace tenon::exec {
namespace {

struct Addition {
    std::string_view variable;
    std::string_view item;
};

/// LD_PRELOAD cannot hold a path with a space, so it has the bare name, which the audit library resolves.
std::array<Addition, 2> additions(std::string_view module_path) {
    return {{{"LD_AUDIT=", module_path}, {"LD_PRELOAD=", module_name}}};
}

std::span<char* const> entries_of(Words environment) {
    size_t count = 0;
    while (environment != nullptr && environment[count] != nullptr) ++count;
    return {environment, count};
}

size_t index_of(std::span<char* const> entries, std::string_view variable) {
    const auto matches = [&](std::string_view entry) { return entry.starts_with(variable); };
    return std::ranges::find_if(entries, matches) - entries.begin();
}

}  // namespace

size_t environment_room(Words original, std::string_view module_path) {
    const std::span<char* const> entries = entries_of(original);
    size_t bytes = (entries.size() + 1) * sizeof(char*);
    for (const auto& [variable, item] : additions(module_path)) {
        const size_t index = index_of(entries, variable);
        bytes += sizeof(char*) + (index < entries.size() ? entries[index] : variable).size() + item.size() + 2;
    }
    return bytes;
}

Words write_environment(Words original, std::string_view module_path, void* room) {
    const std::span<char* const> entries = entries_of(original);
    const auto wanted = additions(module_path);
    auto* const copy = static_cast<char**>(room);
    auto* text = reinterpret_cast<char*>(copy + entries.size() + wanted.size() + 1);
    char** end = std::ranges::copy(entries, copy).out;
    for (const auto& [variable, item] : wanted) {
        const size_t index = index_of(entries, variable);
        const std::string_view present = index < entries.size() ? entries[index] : variable;
        // The module of another installation will do too; two would each replace the other's libraries.
        if (present.find(module_name) != std::string_view::npos) continue;
        (index < entries.size() ? copy[index] : *end++) = text;
        text = std::ranges::copy(present, text).out;
        if (present != variable) *text++ = ':';
        text = std::ranges::copy(item, text).out;
        *text++ = '\0';
    }
    *end = nullptr;
    return copy;
}

}  // namespace tenon::exec
