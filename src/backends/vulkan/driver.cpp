#include "backends/vulkan/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "backends/vulkan/environment.h"
#include "backends/vulkan/extensions.h"
#include "base/log.h"
#include "device/bus_address.h"

namespace tenon::vulkan {
namespace {

Api loaded_api;
PFN_vkGetInstanceProcAddr loaded_finder;
VkInstance loaded_instance;

bool is_on(const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr && std::string_view(value) == "1";
}

VKAPI_ATTR VkBool32 VKAPI_CALL log_finding(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                           VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                           const VkDebugUtilsMessengerCallbackDataEXT* finding, void* /*context*/) {
    log(LogLevel::error, "Vulkan validation: {}", finding->pMessage);
    return VK_FALSE;
}

/// Null if there is no loader or no driver. It is never destroyed.
VkInstance open_instance() {
    void* const loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    if (loader == nullptr) return nullptr;
    const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
    if (find == nullptr) return nullptr;

    auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
    application.pEngineName = "Tenon";
    application.apiVersion = VK_API_VERSION_1_2;
    auto settings = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
    settings.pApplicationInfo = &application;
    const bool validate = is_on("TENON_VULKAN_VALIDATE");
    const char* const layer = "VK_LAYER_KHRONOS_validation";
    const char* const extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    settings.enabledLayerCount = settings.enabledExtensionCount = validate ? 1 : 0;
    settings.ppEnabledLayerNames = &layer;
    settings.ppEnabledExtensionNames = &extension;

    VkInstance instance = nullptr;
    const VkResult result =
        reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&settings, nullptr, &instance);
    require(result != VK_ERROR_LAYER_NOT_PRESENT, "TENON_VULKAN_VALIDATE is set, but {} is not installed", layer);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER) return nullptr;
    require(result == VK_SUCCESS, "its drivers do not start: error {}", static_cast<int>(result));

#define TENON_LOAD(name)                                                          \
    loaded_api.name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name)); \
    require(loaded_api.name != nullptr, "the loader has no {}, so it is older than Vulkan 1.2", "vk" #name);
    TENON_VULKAN_FUNCTIONS(TENON_LOAD)
#undef TENON_LOAD
    loaded_finder = find;
    loaded_instance = instance;

    if (validate) {
        auto listener =
            blank<VkDebugUtilsMessengerCreateInfoEXT>(VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
        listener.messageSeverity =
            VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
        listener.messageType =
            VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT;
        listener.pfnUserCallback = log_finding;
        VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
        const auto listen =
            reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(find(instance, "vkCreateDebugUtilsMessengerEXT"));
        require(listen(instance, &listener, nullptr, &messenger) == VK_SUCCESS, "cannot listen to {}", layer);
    }
    return instance;
}

/// A chain of feature structs, all off.
struct Features {
    VkPhysicalDeviceVulkan12Features v12 =
        blank<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    VkPhysicalDeviceVulkan11Features v11 =
        blank<VkPhysicalDeviceVulkan11Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12);
    VkPhysicalDeviceFeatures2 head =
        blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11);

    std::array<std::pair<const char*, VkBool32*>, 5> needed() {
        return {{{"shaderInt64", &head.features.shaderInt64},
                 {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess},
                 {"storageBuffer8BitAccess", &v12.storageBuffer8BitAccess},
                 {"bufferDeviceAddress", &v12.bufferDeviceAddress},
                 {"timelineSemaphore", &v12.timelineSemaphore}}};
    }
};

/// Fills in the rest of an adapter that has its handle and properties. Returns what it lacks, or null.
const char* examine(Adapter& adapter) {
    const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
    if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
    if (limits.maxComputeSharedMemorySize < 32 << 10) return "32 KiB of shared memory";
    if (std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) < 256) {
        return "workgroups of 256";
    }
    Features features;
    vk.GetPhysicalDeviceFeatures2(adapter.handle, &features.head);
    for (const auto& [name, present] : features.needed()) {
        if (*present == VK_FALSE) return name;
    }

    auto v11 = blank<VkPhysicalDeviceVulkan11Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    auto properties = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11);
    vk.GetPhysicalDeviceProperties2(adapter.handle, &properties);
    if ((v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) == 0) return "subgroup arithmetic";
    adapter.subgroup_size = v11.subgroupSize;
    // Shaders count the bytes within a tensor in 32 bits.
    adapter.largest_allocation = std::min<uint64_t>(v11.maxMemoryAllocationSize, (4ULL << 30) - (1 << 20));

    const auto families = list_of<VkQueueFamilyProperties>(
        [&](auto... out) { vk.GetPhysicalDeviceQueueFamilyProperties(adapter.handle, out...); });
    const auto with_flags = [&](VkQueueFlags examined) {
        return std::ranges::find_if(
            families, [&](const auto& family) { return (family.queueFlags & examined) == VK_QUEUE_COMPUTE_BIT; });
    };
    // A queue that the desktop does not draw with is best.
    auto family = with_flags(VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT);
    if (family == families.end()) family = with_flags(VK_QUEUE_COMPUTE_BIT);
    if (family == families.end()) return "a compute queue";
    adapter.queue_family = family - families.begin();

    auto memory = blank<VkPhysicalDeviceMemoryProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2);
    vk.GetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
    adapter.memory = memory.memoryProperties;
    const auto extensions = list_of<VkExtensionProperties>(
        [&](auto... out) { vk.EnumerateDeviceExtensionProperties(adapter.handle, nullptr, out...); });
    adapter.multipliers = find_multipliers(adapter, extensions);
    adapter.reports_budget = has_extension(extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    if (has_extension(extensions, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
        auto bus = blank<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
        properties.pNext = &bus;
        vk.GetPhysicalDeviceProperties2(adapter.handle, &properties);
        adapter.bus_address = device::bus_address(bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
    }
    return nullptr;
}

/// Two drivers can offer one GPU, and would each count its memory. Software devices may share a UUID and still differ.
bool same_hardware(const Adapter& a, const Adapter& b) {
    const auto uuid = [](const Adapter& adapter) {
        auto ids = blank<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
        auto properties = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &ids);
        vk.GetPhysicalDeviceProperties2(adapter.handle, &properties);
        return std::to_array(ids.deviceUUID);
    };
    return a.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU && uuid(a) == uuid(b);
}

/// `indices` count all that the loader lists, as in ggml.
std::vector<VkPhysicalDevice> pick(const std::vector<VkPhysicalDevice>& all, std::string indices) {
    std::ranges::replace(indices, ',', ' ');
    std::istringstream words(indices);
    std::vector<VkPhysicalDevice> picked;
    for (int64_t index = 0; words >> index;) {
        require(index >= 0 && index < std::ssize(all), "GGML_VK_VISIBLE_DEVICES has {}, and there are {} devices",
                index, all.size());
        if (std::ranges::count(picked, all[index]) == 0) picked.push_back(all[index]);
    }
    return picked;
}

}  // namespace

const Api& vk = loaded_api;

PFN_vkVoidFunction find_function(const char* name) {
    return loaded_finder(loaded_instance, name);
}

device::MemoryUse Adapter::memory_use() const {
    auto budget = blank<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    auto now = blank<VkPhysicalDeviceMemoryProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                        reports_budget ? &budget : nullptr);
    vk.GetPhysicalDeviceMemoryProperties2(handle, &now);
    device::MemoryUse use{0, 0};
    for (uint32_t i = 0; i < memory.memoryHeapCount; ++i) {
        const VkMemoryHeap& heap = memory.memoryHeaps[i];
        if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) continue;
        const uint64_t left = budget.heapBudget[i] - std::min(budget.heapBudget[i], budget.heapUsage[i]);
        use.free += reports_budget ? left : heap.size;
        use.total += heap.size;
    }
    return use;
}

VkDevice Adapter::create_device() const {
    Features features;
    for (const auto& feature : features.needed()) *feature.second = VK_TRUE;
    if (multipliers.matrices)
        features.v12.shaderFloat16 = features.v12.vulkanMemoryModel = features.v12.vulkanMemoryModelDeviceScope =
            VK_TRUE;
    const float priority = 1;
    auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
    queue.queueFamilyIndex = queue_family;
    queue.queueCount = 1;
    queue.pQueuePriorities = &priority;
    auto settings = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features.head);
    settings.queueCreateInfoCount = 1;
    settings.pQueueCreateInfos = &queue;
    VkDevice device = nullptr;
    check(create_with_multipliers(*this, settings, &device), "open the device");
    return device;
}

void Adapter::check(VkResult result, const char* action) const {
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
        throw OutOfMemory(format("{}: not enough memory to {}", name, action));
    }
    require(result != VK_ERROR_DEVICE_LOST, "{}: cannot {}: the driver has lost the device", name, action);
    require(result == VK_SUCCESS, "{}: cannot {}: Vulkan error {}", name, action, static_cast<int>(result));
}

std::vector<Adapter> find_adapters() {
    const char* const visible = std::getenv("GGML_VK_VISIBLE_DEVICES");
    const bool software = is_on("TENON_VULKAN_SOFTWARE") || visible != nullptr;
    VkInstance instance = !is_disabled() && (software || may_have_gpu()) ? open_instance() : nullptr;
    if (instance == nullptr) return {};

    auto handles = list_of<VkPhysicalDevice>([&](auto... out) { vk.EnumeratePhysicalDevices(instance, out...); });
    if (visible != nullptr) handles = pick(handles, visible);
    std::vector<Adapter> adapters;
    for (VkPhysicalDevice handle : handles) {
        Adapter adapter{};
        adapter.handle = handle;
        vk.GetPhysicalDeviceProperties(handle, &adapter.properties);
        if (adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU && !software) continue;
        if (const char* const lacking = examine(adapter)) {
            log(LogLevel::warning, "Vulkan: {} is not used, because it lacks {}", adapter.properties.deviceName,
                lacking);
        } else if (std::ranges::none_of(adapters,
                                        [&](const Adapter& known) { return same_hardware(known, adapter); })) {
            adapters.push_back(adapter);
        }
    }
    const auto rank = [](const Adapter& adapter) {
        const VkPhysicalDeviceType type = adapter.properties.deviceType;
        return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0 : type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 2 : 1;
    };
    if (visible == nullptr) std::ranges::stable_sort(adapters, {}, rank);
    for (size_t i = 0; i < adapters.size(); ++i) adapters[i].name = format("Vulkan{}", i);
    return adapters;
}

}  // namespace tenon::vulkan
