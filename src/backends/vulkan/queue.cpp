#include "backends/vulkan/queue.h"

#include <algorithm>
#include <bitset>

namespace tenon::vulkan {

Buffer::Buffer(const Adapter& adapter, VkDevice device, size_t bytes, Residence residence)
    : device_(device), size_(bytes) {
    try {
        allocate(adapter, residence);
    } catch (...) {
        release();
        throw;
    }
}

void Buffer::allocate(const Adapter& adapter, Residence residence) {
    const bool on_host = residence == Residence::host;
    const std::string action = format("allocate {} bytes{}", Grouped{size_}, on_host ? " of pinned memory" : "");
    if (size_ > adapter.largest_allocation) {
        throw OutOfMemory(format("{}: cannot {}: a buffer holds at most {}", adapter.name, action,
                                 Grouped{adapter.largest_allocation}));
    }
    auto settings = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
    settings.size = std::max<size_t>(size_, 4);
    settings.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                     VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    adapter.check(vk.CreateBuffer(device_, &settings, nullptr, &buffer_), action.c_str());
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(device_, buffer_, &needs);

    auto flags = blank<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
    flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    auto request = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags);
    request.allocationSize = needs.size;
    // Vulkan lists the better of two suitable types first. When its heap is full, the next heap has its turn.
    const auto allocate_with = [&](VkMemoryPropertyFlags wanted) {
        std::bitset<VK_MAX_MEMORY_HEAPS> full;
        for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
            const VkMemoryType& type = adapter.memory.memoryTypes[i];
            if ((needs.memoryTypeBits >> i & 1) == 0 || (type.propertyFlags & wanted) != wanted ||
                full[type.heapIndex] || adapter.memory.memoryHeaps[type.heapIndex].size < needs.size) {
                continue;
            }
            request.memoryTypeIndex = i;
            const VkResult result = vk.AllocateMemory(device_, &request, nullptr, &memory_);
            if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) return result;
            full.set(type.heapIndex);
        }
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    };
    constexpr VkMemoryPropertyFlags coherent =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkResult result = allocate_with(on_host ? coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                            : VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
    if (result != VK_SUCCESS && on_host) result = allocate_with(coherent);
    if (result != VK_SUCCESS) memory_ = VK_NULL_HANDLE;
    adapter.check(result, action.c_str());

    adapter.check(vk.BindBufferMemory(device_, buffer_, memory_, 0), action.c_str());
    if (on_host) adapter.check(vk.MapMemory(device_, memory_, 0, VK_WHOLE_SIZE, 0, &mapped_), action.c_str());
    auto which = blank<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
    which.buffer = buffer_;
    address_ = vk.GetBufferDeviceAddress(device_, &which);
}

void Buffer::release() {
    vk.DestroyBuffer(device_, buffer_, nullptr);
    vk.FreeMemory(device_, memory_, nullptr);
}

Queue::Queue(const Adapter& source)
    : adapter(source),
      device(source.create_device()),
      fault_(source, device, sizeof(uint32_t), Residence::host),
      pool_(create_pool()) {
    std::memset(fault_.mapped(), 0, fault_.size());
    vk.GetDeviceQueue(device, adapter.queue_family, 0, &queue_);
    auto type = blank<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
    const auto settings = blank<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type);
    adapter.check(vk.CreateSemaphore(device, &settings, nullptr, &timeline_), "create a semaphore");
}

VkCommandPool Queue::create_pool() const {
    auto settings = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
    settings.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
    settings.queueFamilyIndex = adapter.queue_family;
    VkCommandPool pool = VK_NULL_HANDLE;
    adapter.check(vk.CreateCommandPool(device, &settings, nullptr, &pool), "create a command pool");
    return pool;
}

VkCommandBuffer Queue::allocate_commands(VkCommandPool pool) const {
    auto request = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
    request.commandPool = pool;
    request.commandBufferCount = 1;
    VkCommandBuffer commands = nullptr;
    adapter.check(vk.AllocateCommandBuffers(device, &request, &commands), "allocate a command buffer");
    return commands;
}

void Queue::record(VkCommandBuffer commands, VkCommandBufferUsageFlags usage, const std::function<void()>& body) const {
    constexpr VkPipelineStageFlags work = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    auto settings = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    settings.flags = usage;
    adapter.check(vk.BeginCommandBuffer(commands, &settings), "record commands");
    add_barrier(commands, work, work);
    body();
    add_barrier(commands, work, VK_PIPELINE_STAGE_HOST_BIT);
    adapter.check(vk.EndCommandBuffer(commands), "record commands");
}

void Queue::require_own_process() const {
    require(getpid() == process_, "{} was opened before a fork, and the child cannot use it", adapter.name);
}

uint64_t Queue::submit(VkCommandBuffer commands) {
    require_own_process();
    const std::lock_guard lock(queue_mutex_);
    const uint64_t event = submitted_ + 1;
    auto signal = blank<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    signal.signalSemaphoreValueCount = 1;
    signal.pSignalSemaphoreValues = &event;
    auto work = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO, &signal);
    work.commandBufferCount = 1;
    work.pCommandBuffers = &commands;
    work.signalSemaphoreCount = 1;
    work.pSignalSemaphores = &timeline_;
    adapter.check(vk.QueueSubmit(queue_, 1, &work, VK_NULL_HANDLE), "submit work");
    return submitted_ = event;
}

uint64_t Queue::submit_once(const std::function<void(VkCommandBuffer)>& body) {
    const std::lock_guard lock(pool_mutex_);
    uint64_t done = 0;
    adapter.check(vk.GetSemaphoreCounterValue(device, timeline_, &done), "submit work");
    if (used_.empty() || used_.front().event > done) used_.push_front({allocate_commands(pool_), 0});
    VkCommandBuffer commands = used_.front().commands;
    // Returns at once. The validation layer takes only a wait as proof that a command buffer is free.
    wait_quietly(used_.front().event);
    record(commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, [&] { body(commands); });
    used_.push_back({commands, submit(commands)});
    used_.pop_front();
    return used_.back().event;
}

VkResult Queue::wait_quietly(uint64_t event) const noexcept {
    if (getpid() != process_) return VK_ERROR_DEVICE_LOST;
    auto until = blank<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
    until.semaphoreCount = 1;
    until.pSemaphores = &timeline_;
    until.pValues = &event;
    return vk.WaitSemaphores(device, &until, UINT64_MAX);
}

void Queue::wait(uint64_t event) {
    require_own_process();
    adapter.check(wait_quietly(event), "finish its work");
    require(std::atomic_ref(*reinterpret_cast<uint32_t*>(fault_.mapped())).exchange(0) == 0,
            "{}: the index of a row or an expert is out of range. Run on the CPU to see which.", adapter.name);
}

void add_barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after) {
    auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
    barrier.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
    barrier.dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
    vk.CmdPipelineBarrier(commands, before, after, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

}  // namespace tenon::vulkan
