#include "backends/vulkan/extensions.h"

#include <algorithm>
#include <cstdlib>

#include "backends/vulkan/shaders.h"

namespace tenon::vulkan {
namespace {

// VK_KHR_cooperative_matrix is newer than the headers of Debian 12 and Ubuntu 22.04.
constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
    uint32_t type = 1'000'506'000;
    void* next = nullptr;
    VkBool32 matrices = VK_FALSE;
    VkBool32 robust_access = VK_FALSE;
};

struct MatrixProperties {
    static constexpr uint32_t f16 = 0;
    static constexpr uint32_t f32 = 1;
    static constexpr uint32_t subgroup_scope = 3;

    uint32_t type = 1'000'506'001;
    void* next = nullptr;
    uint32_t m = 0;
    uint32_t n = 0;
    uint32_t k = 0;
    /// Of the left and right matrices, the addend and the result.
    std::array<uint32_t, 4> components{};
    VkBool32 saturates = VK_FALSE;
    uint32_t scope = 0;
};

auto dot_features(void* next = nullptr) {
    return blank<VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, next);
}

auto subgroup_features(void* next = nullptr) {
    return blank<VkPhysicalDeviceSubgroupSizeControlFeaturesEXT>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT, next);
}

void read_features(const Adapter& adapter, void* chain) {
    auto head = blank<VkPhysicalDeviceFeatures2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, chain);
    vk.GetPhysicalDeviceFeatures2(adapter.handle, &head);
}

bool has_integer_dots(const Adapter& adapter, bool even_if_emulated) {
    auto features = dot_features();
    read_features(adapter, &features);
    auto speed = blank<VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR);
    auto head = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &speed);
    vk.GetPhysicalDeviceProperties2(adapter.handle, &head);
    return features.shaderIntegerDotProduct != VK_FALSE &&
           (even_if_emulated || speed.integerDotProduct4x8BitPackedSignedAccelerated != VK_FALSE);
}

/// The largest that product_matrices.comp can use.
std::optional<Multipliers::Matrices> find_matrices(const Adapter& adapter) {
    MatrixFeatures matrices;
    auto subgroups = subgroup_features(&matrices);
    auto v12 =
        blank<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &subgroups);
    read_features(adapter, &v12);
    const auto list = reinterpret_cast<VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixProperties*)>(
        find_function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
    if (list == nullptr || shaders::product_matrices.spirv.empty() ||
        (matrices.matrices & subgroups.computeFullSubgroups & v12.shaderFloat16 & v12.vulkanMemoryModel &
         v12.vulkanMemoryModelDeviceScope) == VK_FALSE) {
        return {};
    }

    auto offered = list_of<MatrixProperties>([&](auto... out) { list(adapter.handle, out...); });
    std::erase_if(offered, [](const MatrixProperties& each) {
        using P = MatrixProperties;
        const auto is_side = [](uint32_t length) { return length == 8 || length == 16; };
        return each.scope != P::subgroup_scope || each.components != std::array{P::f16, P::f16, P::f32, P::f32} ||
               !is_side(each.m) || !is_side(each.n) || !(is_side(each.k) || each.k == 32);
    });
    if (offered.empty()) return {};
    const MatrixProperties best =
        std::ranges::max(offered, {}, [](const MatrixProperties& each) { return each.m * each.n * each.k; });
    return Multipliers::Matrices{best.m, best.n, best.k, adapter.subgroup_size};
}

}  // namespace

Multipliers find_multipliers(const Adapter& adapter, std::span<const VkExtensionProperties> extensions) {
    const char* const variable = std::getenv("TENON_VULKAN_PRODUCTS");
    const std::string_view asked = variable != nullptr ? variable : "";
    require(asked.empty() || asked == "floats" || asked == "integers" || asked == "matrices",
            "TENON_VULKAN_PRODUCTS is '{}', and not floats, integers or matrices", asked);
    Multipliers found;
    if (asked == "floats") return found;
    found.integer_dots = has_extension(extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) &&
                         has_integer_dots(adapter, !asked.empty());
    // A software device only emulates them.
    const bool wants_matrices =
        asked.empty() ? adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU : asked == "matrices";
    if (wants_matrices && has_extension(extensions, matrix_extension) &&
        has_extension(extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
        found.matrices = find_matrices(adapter);
    }
    return found;
}

VkResult create_with_multipliers(const Adapter& adapter, VkDeviceCreateInfo settings, VkDevice* device) {
    std::vector<const char*> names;
    auto dots = dot_features(const_cast<void*>(settings.pNext));
    dots.shaderIntegerDotProduct = VK_TRUE;
    if (adapter.multipliers.integer_dots) {
        names.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
        settings.pNext = &dots;
    }
    MatrixFeatures matrices{.next = const_cast<void*>(settings.pNext), .matrices = VK_TRUE};
    auto subgroups = subgroup_features(&matrices);
    subgroups.computeFullSubgroups = VK_TRUE;
    if (adapter.multipliers.matrices) {
        names.insert(names.end(), {matrix_extension, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME});
        settings.pNext = &subgroups;
    }
    settings.enabledExtensionCount = names.size();
    settings.ppEnabledExtensionNames = names.data();
    return vk.CreateDevice(adapter.handle, &settings, nullptr, device);
}

}  // namespace tenon::vulkan
