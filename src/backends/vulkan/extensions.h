#pragma once

#include <span>

#include "backends/vulkan/driver.h"

// The extensions behind Multipliers, which a device may lack.
namespace tenon::vulkan {

/// Those of an adapter with these extensions that are worth using, or that TENON_VULKAN_PRODUCTS names.
Multipliers find_multipliers(const Adapter& adapter, std::span<const VkExtensionProperties> extensions);

/// Opens the adapter with `settings`, and with what its multipliers need.
VkResult create_with_multipliers(const Adapter& adapter, VkDeviceCreateInfo settings, VkDevice* device);

}  // namespace tenon::vulkan
