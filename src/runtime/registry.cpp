#include "runtime/registry.h"

#include <algorithm>

#include "backends/cpu/device.h"
#include "backends/cuda/module.h"
#include "backends/hexagon/device.h"
#include "backends/mpi/module.h"
#include "backends/reference/device.h"
#include "backends/vulkan/device.h"

namespace tenon::runtime {
namespace {

bool is_integrated(const device::Device* gpu) {
    return gpu->kind() == device::DeviceKind::integrated_gpu;
}

/// Clients know a card that two back ends list by its bus address, but do not check integrated GPUs, which may have
/// none.
std::vector<const device::Device*> vulkan_devices() {
    std::vector<const device::Device*> devices = vulkan::devices();
    if (cuda::find_module() != nullptr && std::ranges::any_of(cuda::find_module()->devices, is_integrated)) {
        std::erase_if(devices, [](const device::Device* gpu) {
            return is_integrated(gpu) && std::string_view(gpu->description()).starts_with("NVIDIA");
        });
    }
    return devices;
}

}  // namespace

std::span<const Family> gpu_families() {
    // Never destroyed, because clients free their back ends from static destructors.
    static const auto* const found = [] {
        auto* const all = new std::vector<Family>;
        if (const cuda::Module* module = cuda::find_module()) all->push_back({"CUDA", module->devices});
        if (auto devices = vulkan_devices(); !devices.empty()) all->push_back({"Vulkan", std::move(devices)});
        return all;
    }();
    return *found;
}

bool is_in_job() {
    return mpi::is_asked_to_join();
}

JobDevices join_job(std::vector<const device::Device*> gpus) {
    gpus.insert(gpus.begin(), &cpu_device());
    const mpi::Job& job = mpi::join(gpus);
    return {{"MPI", job.devices}, {"MPI", job.spare_devices}};
}

const device::Device& cpu_device() {
    return cpu::device();
}

const device::Pinning* cuda_pinning() {
    return cuda::find_module() != nullptr ? &cuda::find_module()->pinning : nullptr;
}

const device::Device* hexagon_device() {
    return hexagon::find_device();
}

const device::Device& reference_device() {
    return reference::device();
}

}  // namespace tenon::runtime
