#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What takes room in the hub's cache and in Tenon's part of it.
namespace tenon::models {

struct CachedItem {
    /// What `remove_cached` takes; for a model, also its MODEL argument.
    std::string name;
    /// In words, such as "safetensors, converted to q8_0".
    std::string contents;
    uint64_t bytes = 0;
};

/// In order of name. Each GGUF or whisper.cpp model of a repository is an item, and so is the rest of it.
std::vector<CachedItem> list_cached();

/// Removes owner/name with all its files and conversions, one owner/name:TAG, a folder's conversions, or any other item
/// by its name. Never touches a file outside the caches. Returns the bytes freed. Throws if there is no such item.
uint64_t remove_cached(const std::string& name);

}  // namespace tenon::models
