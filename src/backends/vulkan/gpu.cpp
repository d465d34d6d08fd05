#include "backends/vulkan/gpu.h"

#include <algorithm>
#include <chrono>

#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

// A command buffer ends after this many multiply-adds, so that the system does not take the device for hung, and a
// run has places to stop.
constexpr int64_t work_per_submission = 20'000'000'000;

// Vulkan promises at least this many along each axis.
constexpr int64_t most_workgroups_across = 65535;

/// It is in no plan, so a device that the plan fills must be able to do without it.
Buffer buffer_for_arguments(const Queue& queue, size_t dispatches) {
    const size_t bytes = std::max<size_t>(dispatches, 1) * Dispatch::argument_room;
    try {
        return {queue.adapter, queue.device, bytes, Residence::device};
    } catch (const OutOfMemory&) {
        return {queue.adapter, queue.device, bytes, Residence::host};
    }
}

/// Command buffers, and the arguments that they refer to.
class Recording final : public device::Executable {
public:
    Recording(Gpu& gpu, size_t dispatches)
        : gpu_(gpu),
          queue_(gpu.queue),
          arguments_(buffer_for_arguments(queue_, dispatches)),
          pool_(queue_.create_pool()) {}

    ~Recording() override {
        queue_.wait_quietly(queue_.last_event());
        vk.DestroyCommandPool(queue_.device, pool_, nullptr);
        vk.DestroyDescriptorPool(queue_.device, descriptors_, nullptr);
    }

    void record(const Dispatches& dispatches) {
        describe_arguments();
        const uint64_t fault = queue_.fault_address();
        std::vector<std::byte> arguments(arguments_.size());
        const std::vector<Stage> stages = split_into_stages(dispatches);
        for (auto stage = stages.begin(); stage != stages.end();) {
            VkCommandBuffer commands = submissions_.emplace_back(queue_.allocate_commands(pool_));
            // The next run may be queued before this one is done.
            queue_.record(commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, [&] {
                int64_t work = 0;
                for (const auto first = stage; stage != stages.end() && work < work_per_submission; ++stage) {
                    constexpr VkPipelineStageFlags shaders = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
                    if (stage != first) add_barrier(commands, shaders, shaders);
                    for (const Dispatch& dispatch : *stage) {
                        const size_t offset = (&dispatch - dispatches.data()) * Dispatch::argument_room;
                        std::ranges::copy(std::as_bytes(std::span(dispatch.arguments)), &arguments[offset]);
                        for (const size_t word : dispatch.absent)
                            std::memcpy(&arguments[offset + 4 * word], &fault, sizeof fault);
                        launch(commands, dispatch, offset);
                        work += dispatch.work;
                    }
                }
            });
        }
        gpu_.heap.upload(arguments_, 0, arguments.data(), arguments.size());
    }

    device::Outcome run(const device::RunOptions& options) override {
        for (VkCommandBuffer commands : submissions_) {
            if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
            queue_.submit(commands);
        }
        return device::Outcome::finished;
    }

private:
    void describe_arguments() {
        const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
        auto settings = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
        settings.maxSets = 1;
        settings.poolSizeCount = 1;
        settings.pPoolSizes = &size;
        queue_.adapter.check(vk.CreateDescriptorPool(queue_.device, &settings, nullptr, &descriptors_),
                             "create a descriptor pool");
        auto request = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
        request.descriptorPool = descriptors_;
        request.descriptorSetCount = 1;
        request.pSetLayouts = &gpu_.pipelines.set_layout;
        queue_.adapter.check(vk.AllocateDescriptorSets(queue_.device, &request, &set_), "allocate a descriptor");

        const VkDescriptorBufferInfo window{arguments_.handle(), 0, Dispatch::argument_room};
        auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
        write.dstSet = set_;
        write.descriptorCount = 1;
        write.descriptorType = size.type;
        write.pBufferInfo = &window;
        vk.UpdateDescriptorSets(queue_.device, 1, &write, 0, nullptr);
    }

    void launch(VkCommandBuffer commands, const Dispatch& dispatch, uint32_t argument_offset) {
        if (dispatch.workgroups == 0) return;
        VkPipelineLayout layout = gpu_.pipelines.layout;
        const Pipelines::Launch constants{queue_.fault_address(), static_cast<uint32_t>(dispatch.workgroups)};
        const int64_t down = divide_up(dispatch.workgroups, most_workgroups_across);
        vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, gpu_.pipelines.find(dispatch.variant));
        vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set_, 1, &argument_offset);
        vk.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants, &constants);
        vk.CmdDispatch(commands, divide_up(dispatch.workgroups, down), down, 1);
    }

    Gpu& gpu_;
    Queue& queue_;
    Buffer arguments_;
    VkCommandPool pool_;
    VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
    VkDescriptorSet set_ = VK_NULL_HANDLE;
    std::vector<VkCommandBuffer> submissions_;
};

}  // namespace

Pipelines::Pipelines(const Queue& queue) : queue_(queue) {
    const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                               VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    auto set = blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
    set.bindingCount = 1;
    set.pBindings = &binding;
    queue.adapter.check(vk.CreateDescriptorSetLayout(queue.device, &set, nullptr, &set_layout), "create a layout");

    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch)};
    auto settings = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    settings.setLayoutCount = 1;
    settings.pSetLayouts = &set_layout;
    settings.pushConstantRangeCount = 1;
    settings.pPushConstantRanges = &range;
    queue.adapter.check(vk.CreatePipelineLayout(queue.device, &settings, nullptr, &layout), "create a layout");
}

VkPipeline Pipelines::find(const Variant& variant) {
    const std::lock_guard lock(mutex_);
    VkPipeline& pipeline = compiled_[variant];
    if (pipeline == VK_NULL_HANDLE) pipeline = compile(variant);
    return pipeline;
}

VkPipeline Pipelines::compile(const Variant& variant) const {
    const std::string action = format("compile the shader '{}'", variant.shader->name);
    auto code = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    code.codeSize = variant.shader->spirv.size_bytes();
    code.pCode = variant.shader->spirv.data();

    std::vector<VkSpecializationMapEntry> entries(variant.constants.size());
    for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, 4};
    const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                         sizeof variant.constants, variant.constants.data()};
    auto settings = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    settings.layout = layout;
    settings.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    settings.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    if (variant.shader == &shaders::product_matrices)
        settings.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    settings.stage.pName = "main";
    settings.stage.pSpecializationInfo = &constants;

    queue_.adapter.check(vk.CreateShaderModule(queue_.device, &code, nullptr, &settings.stage.module), action.c_str());
    VkPipeline pipeline = VK_NULL_HANDLE;
    const VkResult result = vk.CreateComputePipelines(queue_.device, VK_NULL_HANDLE, 1, &settings, nullptr, &pipeline);
    vk.DestroyShaderModule(queue_.device, settings.stage.module, nullptr);
    queue_.adapter.check(result, action.c_str());
    return pipeline;
}

std::unique_ptr<device::Executable> Gpu::record(const Dispatches& dispatches) {
    auto recording = std::make_unique<Recording>(*this, dispatches.size());
    recording->record(dispatches);
    return recording;
}

device::Limits Gpu::measure() {
    constexpr int64_t workgroup = 256;
    constexpr int64_t steps = 64;
    constexpr int64_t bytes_per_workgroup = workgroup * steps * 16;
    // More than a cache holds, where there is room.
    const bool software = queue.adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    const int64_t bytes = std::min<int64_t>(software ? 32 << 20 : 1 << 30, queue.adapter.memory_use().free / 4);
    const int64_t workgroups = divide_up(bytes, bytes_per_workgroup);
    const auto memory = heap.allocate(workgroups * bytes_per_workgroup, Residence::device);
    memory->fill(0, 1, memory->size());
    const device::View data{ir::Layout::dense({Type::i8, {workgroups * bytes_per_workgroup, 1, 1, 1}}), memory->base()};

    // The best of a few rounds, each long enough to hide the cost of submitting it.
    const auto steps_per_second = [&](bool reads, int64_t thread_steps) {
        Dispatch dispatch(shaders::peak, workgroups, reads);
        dispatch.reads(data).writes(data).with(thread_steps, 0.5F);
        double best = 0;
        for (int repeats = 1, rounds = 0; rounds < 4;) {
            const auto executable = record(Dispatches(repeats, dispatch));
            queue.wait(queue.last_event());
            const auto start = std::chrono::steady_clock::now();
            executable->run({});
            queue.wait(queue.last_event());
            const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
            best =
                std::max(best, static_cast<double>(repeats * workgroups * workgroup * thread_steps) / seconds.count());
            if (seconds.count() < 0.05) {
                repeats *= 2;
            } else {
                ++rounds;
            }
        }
        return best;
    };
    // It stands for quantised products too, which integer dots or matrices may make faster.
    const double multiply_adds = 32 * steps_per_second(false, 4 * steps);
    return {16 * steps_per_second(true, steps), multiply_adds, multiply_adds};
}

}  // namespace tenon::vulkan
