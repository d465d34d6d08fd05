#pragma once

#include <span>
#include <vector>

#include "device/device.h"
#include "device/pinning.h"

namespace tenon::runtime {

/// A back end and the devices that it found.
struct Family {
    const char* name;
    std::vector<const device::Device*> devices;
};

/// The GPUs' back ends that have a device, best first. The first call opens their drivers.
std::span<const Family> gpu_families();

/// Whether the process is to be a rank of a job.
bool is_in_job();

/// The devices of all ranks, and those of them that should be used only if they are named.
struct JobDevices {
    Family listed;
    Family spare;
};

/// Offers the CPU and these GPUs. It returns only on rank 0.
JobDevices join_job(std::vector<const device::Device*> gpus);

const device::Device& cpu_device();

/// Null without a CUDA device.
const device::Pinning* cuda_pinning();

/// Null if there is none.
const device::Device* hexagon_device();

/// The oracle. It belongs to no family, because clients give work to every device that is listed.
const device::Device& reference_device();

}  // namespace tenon::runtime
