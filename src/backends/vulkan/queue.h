#pragma once

#include <unistd.h>

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "backends/vulkan/driver.h"

namespace tenon::vulkan {

enum class Residence {
    device,
    /// Mapped, coherent and if possible cached.
    host,
};

/// A Vulkan buffer with an allocation of its own. Its owner must see that no queued work still uses it.
class Buffer {
public:
    /// Throws OutOfMemory.
    Buffer(const Adapter& adapter, VkDevice device, size_t bytes, Residence residence);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { release(); }

    VkBuffer handle() const { return buffer_; }
    size_t size() const { return size_; }
    uint64_t address() const { return address_; }
    /// Null in device memory.
    std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }

private:
    void allocate(const Adapter& adapter, Residence residence);
    void release();

    VkDevice device_;
    size_t size_;
    VkBuffer buffer_ = VK_NULL_HANDLE;
    VkDeviceMemory memory_ = VK_NULL_HANDLE;
    uint64_t address_ = 0;
    void* mapped_ = nullptr;
};

/// A logical device and its one queue, on which work happens in the order of submission. Safe on any thread, and never
/// destroyed. An event is the number of submissions so far.
class Queue {
public:
    explicit Queue(const Adapter& source);

    const Adapter& adapter;
    VkDevice device;

    VkCommandPool create_pool() const;
    VkCommandBuffer allocate_commands(VkCommandPool pool) const;
    /// Records what `body` does, so that it follows all earlier work and the host can read its results.
    void record(VkCommandBuffer commands, VkCommandBufferUsageFlags usage, const std::function<void()>& body) const;

    uint64_t submit(VkCommandBuffer commands);
    uint64_t submit_once(const std::function<void(VkCommandBuffer)>& body);
    uint64_t last_event() const { return submitted_; }

    /// Throws if the device is lost, or a shader has met an index that is out of range.
    void wait(uint64_t event);
    /// For destructors, and leaves any fault for `wait` to find.
    VkResult wait_quietly(uint64_t event) const noexcept;

    /// Where shaders report such an index.
    uint64_t fault_address() const { return fault_.address(); }

private:
    struct Submission {
        VkCommandBuffer commands;
        uint64_t event;
    };

    /// A driver's threads do not survive a fork, so a child would wait for them for ever.
    void require_own_process() const;

    pid_t process_ = getpid();
    VkQueue queue_ = nullptr;
    VkSemaphore timeline_ = VK_NULL_HANDLE;
    Buffer fault_;
    std::mutex queue_mutex_;
    std::atomic<uint64_t> submitted_ = 0;

    std::mutex pool_mutex_;
    VkCommandPool pool_;
    /// Of `submit_once`, oldest first, kept to be recorded again.
    std::deque<Submission> used_;
};

/// Later shaders and copies see what earlier ones wrote.
void add_barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after);

}  // namespace tenon::vulkan
