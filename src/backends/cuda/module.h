#pragma once

#include <string>
#include <vector>

#include "device/device.h"
#include "device/pinning.h"

// The CUDA back end is a module of its own, so that the library needs none of CUDA's libraries. The two share C++
// classes, and so must come from the same sources. The module has no log of its own: it only throws.
namespace tenon::cuda {

struct Module {
    std::vector<const device::Device*> devices;
    /// Why a GPU, or the driver, cannot be used.
    std::vector<std::string> problems;
    device::Pinning pinning;
};

/// Opens the module, the first time and only if there is a driver. Null unless it has a device.
const Module* find_module();

}  // namespace tenon::cuda

/// The module's only export.
extern "C" [[gnu::visibility("default")]] const tenon::cuda::Module* tenon_cuda_module();
