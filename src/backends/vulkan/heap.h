#pragma once

#include <map>
#include <memory>

#include "backends/vulkan/queue.h"

namespace tenon::vulkan {

/// A device's allocations, found by address, and the copies between them and the host. Safe on any thread.
class Heap {
public:
    static constexpr size_t alignment = 64;

    explicit Heap(Queue& queue) : queue_(queue) {}

    /// The base of host memory is where it is mapped. Throws OutOfMemory.
    std::unique_ptr<device::Memory> allocate(size_t bytes, Residence residence);
    size_t device_bytes() const { return device_bytes_; }

    /// Queued; `from` may be reused on return.
    void upload(std::byte* to, const std::byte* from, size_t bytes);
    void upload(const Buffer& to, size_t offset, const std::byte* from, size_t bytes);
    void download(std::byte* to, const std::byte* from, size_t bytes);

private:
    class Allocation;
    class DeviceMemory;
    class PinnedMemory;

    struct Place {
        const Buffer* buffer = nullptr;
        size_t offset = 0;
    };
    /// The host fills or empties one while the device works on the other.
    struct Staging {
        std::unique_ptr<Buffer> buffer;
        size_t used = 0;
        uint64_t last_use = 0;
    };

    /// Without a buffer unless all the bytes lie in one allocation.
    Place find(Residence residence, const std::byte* address, size_t bytes);
    Place device_place(const std::byte* address, size_t bytes);
    uint64_t copy(Place to, Place from, size_t bytes);
    Place take_staging(size_t bytes);
    void fill(Place to, uint8_t value, size_t bytes);

    Queue& queue_;
    std::atomic<size_t> device_bytes_ = 0;

    std::mutex index_mutex_;
    std::map<std::pair<Residence, const std::byte*>, const Buffer*> index_;

    std::mutex staging_mutex_;
    std::array<Staging, 2> staging_;
};

}  // namespace tenon::vulkan
