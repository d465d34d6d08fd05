#pragma once

#include "memmap/plan.h"

namespace tenon::memmap {

/// What the conventions of llama.cpp, whisper.cpp and Tenon's own models say about a tensor of some name.
struct NameParts {
    Role role = Role::client;  ///< `weights` or `cache` if the name is one of theirs
    std::optional<uint32_t> layer;
    std::string_view stack;   ///< what tells `enc.blk.0.` from `dec.blk.0.`
    std::string_view family;  ///< what like tensors of all layers share; empty for a name that ggml made up
};

NameParts parse_name(std::string_view name);

/// Valid UTF-8 that is safe to show: stray bytes and control characters become escapes such as \x1b.
std::string printable(std::string_view text);

}  // namespace tenon::memmap
