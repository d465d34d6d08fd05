#pragma once

#include "backends/vulkan/dispatch.h"
#include "backends/vulkan/heap.h"

namespace tenon::vulkan {

/// Compiles each variant of a shader when it is first needed. They all have one layout.
class Pipelines {
public:
    /// As the block of the same name in common.glsl.
    struct Launch {
        uint64_t fault;
        uint32_t workgroups;
    };

    explicit Pipelines(const Queue& queue);

    VkPipeline find(const Variant& variant);

    /// One dynamic uniform buffer: a dispatch's arguments.
    VkDescriptorSetLayout set_layout = VK_NULL_HANDLE;
    VkPipelineLayout layout = VK_NULL_HANDLE;

private:
    VkPipeline compile(const Variant& variant) const;

    const Queue& queue_;
    std::mutex mutex_;
    std::map<Variant, VkPipeline> compiled_;
};

/// An open device. It is never destroyed.
struct Gpu {
    explicit Gpu(const Adapter& adapter) : queue(adapter), heap(queue), pipelines(queue) {}

    /// Records the dispatches once. A run submits them, and does not wait.
    std::unique_ptr<device::Executable> record(const Dispatches& dispatches);
    device::Limits measure();

    Queue queue;
    Heap heap;
    Pipelines pipelines;
};

}  // namespace tenon::vulkan
