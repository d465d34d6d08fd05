#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::models {

/// The sizes of a device's buffers, in bytes.
struct DeviceMemory {
    std::string device;
    uint64_t weights = 0;
    uint64_t kv_cache = 0;
    uint64_t recurrent_state = 0;
    uint64_t compute = 0;
    /// Whether the weights are the file's own pages, and not a copy.
    bool mapped = false;
    /// Whether these bytes are apart from the host's.
    bool own_memory = false;

    uint64_t total() const { return weights + kv_cache + recurrent_state + compute; }
    bool operator==(const DeviceMemory&) const = default;
};

struct MemoryKind {
    const char* key;
    const char* label;
    uint64_t DeviceMemory::*bytes;
};

inline constexpr MemoryKind memory_kinds[] = {
    {"weights", "weights", &DeviceMemory::weights},
    {"kv_cache", "KV cache", &DeviceMemory::kv_cache},
    {"recurrent_state", "recurrent state", &DeviceMemory::recurrent_state},
    {"compute", "compute", &DeviceMemory::compute},
};

/// What a model and one session of it take.
struct MemoryUse {
    std::vector<DeviceMemory> devices;

    uint64_t total() const {
        uint64_t sum = 0;
        for (const DeviceMemory& device : devices) sum += device.total();
        return sum;
    }
    uint64_t on_host() const {
        uint64_t sum = 0;
        for (const DeviceMemory& device : devices) sum += device.own_memory ? 0 : device.total();
        return sum;
    }
    bool operator==(const MemoryUse&) const = default;
};

}  // namespace tenon::models
