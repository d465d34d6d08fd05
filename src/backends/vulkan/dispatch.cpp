#include "backends/vulkan/dispatch.h"

#include "base/error.h"

namespace tenon::vulkan {

Dispatch& Dispatch::reads(const device::View& tensor) {
    add_tensor(tensor);
    footprint.read(tensor);
    return *this;
}

Dispatch& Dispatch::writes(const device::View& tensor) {
    add_tensor(tensor);
    footprint.write(tensor);
    if (tensor) work += tensor.elements();
    return *this;
}

// As struct Tensor of common.glsl, in std140 layout.
void Dispatch::add_tensor(const device::View& tensor) {
    const auto address = reinterpret_cast<uint64_t>(tensor.data);
    require(!tensor || address % alignment_of(tensor.type) == 0, "Vulkan: {} does not start at a multiple of {} bytes",
            static_cast<const ir::TensorType&>(tensor), alignment_of(tensor.type));
    for (const int64_t length : tensor.shape) with(tensor ? length : 1);
    for (const int64_t stride : tensor.strides) with(tensor ? stride : 0);
    if (!tensor) absent.push_back(arguments.size());
    with(address, address >> 32, 0, 0);
}

int64_t alignment_of(Type type) {
    const int64_t bytes = info(type).block_bytes;
    return std::min<int64_t>(bytes & -bytes, 16);
}

std::vector<Stage> split_into_stages(const Dispatches& dispatches) {
    // Bounds the cost of the conflict checks.
    constexpr size_t most_in_stage = 32;
    std::vector<Stage> stages;
    device::Footprint touched;
    for (const Dispatch& dispatch : dispatches) {
        if (stages.empty() || stages.back().size() == most_in_stage || dispatch.footprint.conflicts_with(touched)) {
            stages.emplace_back(&dispatch, 0);
            touched.clear();
        }
        stages.back() = {stages.back().data(), stages.back().size() + 1};
        touched.merge(dispatch.footprint);
    }
    return stages;
}

}  // namespace tenon::vulkan
