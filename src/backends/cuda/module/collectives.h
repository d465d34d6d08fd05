#pragma once

#include <span>

#include "backends/cuda/module/queue.h"
#include "device/device.h"

namespace tenon::cuda {

/// Queues the collective with NCCL, on one queue for each member. Returns false, with nothing done, if NCCL is not
/// installed or cannot connect these GPUs.
bool exchange(const device::Collective& collective, std::span<Queue* const> queues);

}  // namespace tenon::cuda
