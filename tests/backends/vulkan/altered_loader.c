// Stands in for libvulkan.so.1, and passes lavapipe off as other hardware. REAL_LOADER is the path of the real one.
//   ALTERED=two_heaps    there are two heaps of 1 GiB, and the first is full
//   ALTERED=no_pinning   no allocation of more than 16 MiB succeeds
//   ALTERED=tegra        it is NVIDIA's integrated GPU

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkGetPhysicalDeviceProperties real_properties;
static PFN_vkGetPhysicalDeviceMemoryProperties2 real_memory;
static PFN_vkGetBufferMemoryRequirements real_requirements;
static PFN_vkAllocateMemory real_allocate;

static bool is_altered(const char* how) {
    return strcmp(getenv("ALTERED"), how) == 0;
}

static void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* out) {
    real_properties(device, out);
    if (!is_altered("tegra")) return;
    static const char name[] = "NVIDIA Tegra Orin (nvgpu)";
    for (size_t i = 0; i < sizeof name; ++i) out->deviceName[i] = name[i];
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

static void memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2* out) {
    real_memory(device, out);
    if (!is_altered("two_heaps")) return;
    VkPhysicalDeviceMemoryProperties* all = &out->memoryProperties;
    all->memoryHeapCount = all->memoryTypeCount = 2;
    all->memoryHeaps[0].size = 1 << 30;
    all->memoryHeaps[1] = all->memoryHeaps[0];
    all->memoryTypes[1] = (VkMemoryType){all->memoryTypes[0].propertyFlags, 1};
}

static void requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements* out) {
    real_requirements(device, buffer, out);
    if (is_altered("two_heaps")) out->memoryTypeBits = 3;
}

static VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* request, const VkAllocationCallbacks* callbacks,
                         VkDeviceMemory* out) {
    if (is_altered("two_heaps") && request->memoryTypeIndex == 0) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (is_altered("no_pinning") && request->allocationSize > 16 << 20) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkMemoryAllocateInfo real = *request;
    real.memoryTypeIndex = 0;
    return real_allocate(device, &real, callbacks, out);
}

#define REPLACE(function, own)              \
    if (strcmp(pName, #function) == 0) {    \
        real_##own = (PFN_##function)found; \
        return (PFN_vkVoidFunction)(own);   \
    }

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* pName) {
    const PFN_vkGetInstanceProcAddr find = dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), __func__);
    const PFN_vkVoidFunction found = find(instance, pName);
    REPLACE(vkGetPhysicalDeviceProperties, properties)
    REPLACE(vkGetPhysicalDeviceMemoryProperties2, memory)
    REPLACE(vkGetBufferMemoryRequirements, requirements)
    REPLACE(vkAllocateMemory, allocate)
    return found;
}
