#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon {

// What this process can still take, in bytes; nothing where there is no limit or it cannot be read. The page cache
// gives way on demand, so it counts as free. `root` is the folder that holds proc and sys.

std::optional<uint64_t> free_system_memory(const std::string& root = "");

/// The least that its control group, of either version, or any ancestor leaves.
std::optional<uint64_t> free_cgroup_memory(const std::string& root = "");

/// Under RLIMIT_AS.
std::optional<uint64_t> free_address_space();

/// Under RLIMIT_DATA.
std::optional<uint64_t> free_data_segment();

/// The most that this program has had resident; 0 if that cannot be read.
uint64_t peak_resident_memory();

/// What a further thread takes of that: a stack, and the heap that glibc reserves for each.
uint64_t address_space_per_thread();

}  // namespace tenon
