#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::models {

// What this process can still take, in bytes; nothing where there is no limit or it cannot be read. The page cache
// gives way on demand, so it counts as free. `root` is the folder that holds proc and sys.

std::optional<uint64_t> free_system_memory(const std::string& root = "");

/// The least that its control group, of either version, or any ancestor leaves.
std::optional<uint64_t> free_cgroup_memory(const std::string& root = "");

/// Under RLIMIT_AS, once it has this many threads.
std::optional<uint64_t> free_address_space(int threads);

}  // namespace tenon::models
