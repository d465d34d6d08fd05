#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "backends/vulkan/multipliers.h"
#include "device/device.h"

// clang-format off
#define TENON_VULKAN_FUNCTIONS(F) \
    F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory) \
    F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) F(CmdFillBuffer) \
    F(CmdPipelineBarrier) F(CmdPushConstants) F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines) \
    F(CreateDescriptorPool) F(CreateDescriptorSetLayout) F(CreateDevice) F(CreatePipelineLayout) F(CreateSemaphore) \
    F(CreateShaderModule) F(DestroyBuffer) F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyShaderModule) \
    F(EndCommandBuffer) F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) \
    F(GetBufferDeviceAddress) F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures2) \
    F(GetPhysicalDeviceMemoryProperties2) F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) \
    F(GetPhysicalDeviceQueueFamilyProperties) F(GetSemaphoreCounterValue) F(MapMemory) F(QueueSubmit) \
    F(UpdateDescriptorSets) F(WaitSemaphores)
// clang-format on

// The loader, and the physical devices that it knows.
namespace tenon::vulkan {

struct Api {
#define TENON_DECLARE(name) PFN_vk##name name;
    TENON_VULKAN_FUNCTIONS(TENON_DECLARE)
#undef TENON_DECLARE
};

/// Filled in by `find_adapters`.
extern const Api& vk;
/// For an extension's function. Null if the loader has none of that name.
PFN_vkVoidFunction find_function(const char* name);

/// A zeroed Vulkan struct of this type.
template <class Struct>
Struct blank(VkStructureType type, void* next = nullptr) {
    Struct result{};
    result.sType = type;
    result.pNext = next;
    return result;
}

/// For the calls that first give a count and then fill an array.
template <class Item, class List>
std::vector<Item> list_of(List list) {
    uint32_t count = 0;
    list(&count, nullptr);
    std::vector<Item> items(count);
    list(&count, items.data());
    items.resize(count);
    return items;
}

inline bool has_extension(std::span<const VkExtensionProperties> extensions, std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& found) { return name == found.extensionName; });
}

/// A physical device that can run the shaders.
struct Adapter {
    VkPhysicalDevice handle;
    /// "Vulkan0", and so on.
    std::string name;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    uint32_t subgroup_size;
    uint64_t largest_allocation;
    bool reports_budget;
    Multipliers multipliers;
    std::optional<device::Feature> bus_address;

    /// Of all its heaps of device memory.
    device::MemoryUse memory_use() const;
    VkDevice create_device() const;

    /// Throws, naming the device and what it could not do, unless the result is success.
    void check(VkResult result, const char* action) const;
};

/// Opens the loader, so call it once. Empty if there is no loader or no driver.
std::vector<Adapter> find_adapters();

}  // namespace tenon::vulkan
