#include "backends/vulkan/device.h"

#include "backends/vulkan/gpu.h"
#include "backends/vulkan/ops/ops.h"
#include "base/log.h"

namespace tenon::vulkan {
namespace {

using device::KernelFamily;

/// A device is opened on first use, since that takes some of its memory.
class LazyGpu {
public:
    explicit LazyGpu(Adapter source) : adapter(std::move(source)), multipliers_(adapter.multipliers) {}

    Gpu& get() const {
        const std::lock_guard lock(mutex_);
        if (!gpu_) gpu_ = std::make_unique<Gpu>(adapter);
        return *gpu_;
    }

    size_t allocated() const {
        const std::lock_guard lock(mutex_);
        return gpu_ ? gpu_->heap.device_bytes() : 0;
    }

    Multipliers multipliers() const {
        const std::lock_guard lock(mutex_);
        return multipliers_;
    }

    void give_up(KernelFamily family) const {
        const std::lock_guard lock(mutex_);
        if (family == KernelFamily::integer_products) multipliers_.integer_dots = false;
        if (family == KernelFamily::batch_products) multipliers_.matrices.reset();
    }

    const Adapter adapter;

private:
    mutable std::mutex mutex_;
    mutable std::unique_ptr<Gpu> gpu_;
    mutable Multipliers multipliers_;
};

class VulkanBackend final : public device::Backend {
public:
    explicit VulkanBackend(const LazyGpu& source) : source_(source), gpu_(source.get()) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        return gpu_.record(dispatches_for(program, ops, addresses, source_.multipliers()));
    }

    void upload(std::byte* to, const std::byte* from, size_t bytes) override { gpu_.heap.upload(to, from, bytes); }
    void download(std::byte* to, const std::byte* from, size_t bytes) override { gpu_.heap.download(to, from, bytes); }
    uint64_t record() override { return gpu_.queue.last_event(); }
    void wait(uint64_t event) override { gpu_.queue.wait(event); }

private:
    const LazyGpu& source_;
    Gpu& gpu_;
};

class VulkanMemory final : public device::MemoryKind {
public:
    VulkanMemory(const LazyGpu& gpu, Residence residence)
        : gpu_(gpu), residence_(residence), name_(gpu.adapter.name + (residence == Residence::host ? "_Host" : "")) {}

    const char* name() const override { return name_.c_str(); }
    size_t alignment() const override { return Heap::alignment; }
    size_t max_size() const override { return gpu_.adapter.largest_allocation; }
    bool is_host() const override { return residence_ == Residence::host; }

    std::unique_ptr<device::Memory> allocate(size_t bytes) const override {
        try {
            return gpu_.get().heap.allocate(bytes, residence_);
        } catch (const OutOfMemory&) {
            if (!is_host()) throw;
            // Memory that cannot be pinned is only slower to copy.
            return device::host_memory().allocate(bytes);
        }
    }

private:
    const LazyGpu& gpu_;
    Residence residence_;
    std::string name_;
};

class VulkanDevice final : public device::Device {
public:
    explicit VulkanDevice(Adapter adapter) : gpu_(std::move(adapter)) {}

    const char* name() const override { return gpu_.adapter.name.c_str(); }
    const char* description() const override { return gpu_.adapter.properties.deviceName; }

    device::DeviceKind kind() const override {
        const bool integrated = gpu_.adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
        return integrated ? device::DeviceKind::integrated_gpu : device::DeviceKind::gpu;
    }

    device::MemoryUse memory_use() const override {
        device::MemoryUse use = gpu_.adapter.memory_use();
        if (!gpu_.adapter.reports_budget) use.free -= std::min(use.free, gpu_.allocated());
        return use;
    }

    std::vector<device::Feature> features() const override {
        std::vector<device::Feature> all{{"SUBGROUP_SIZE", std::to_string(gpu_.adapter.subgroup_size)}};
        const auto [integer_dots, matrices] = gpu_.multipliers();
        if (integer_dots) all.push_back({"INTEGER_DOT", "1"});
        if (matrices) all.push_back({"COOPERATIVE_MATRIX", format("{}x{}x{}", matrices->m, matrices->n, matrices->k)});
        if (gpu_.adapter.bus_address) all.push_back(*gpu_.adapter.bus_address);
        return all;
    }

    device::Limits measure(int /*threads*/) const override { return gpu_.get().measure(); }

    const device::MemoryKind& memory() const override { return memory_; }
    const device::MemoryKind* pinned_memory() const override { return &pinned_; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == &memory_; }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        return vulkan::supports(operation, inputs, output);
    }

    bool supports_fused(const ir::Program& program, ir::Step step) const override {
        return vulkan::supports_fused({program, step, {}});
    }

    int64_t scratch_bytes(const ir::Program& program, ir::Step step) const override {
        return vulkan::scratch_bytes({program, step, {}, gpu_.adapter.multipliers});
    }

    // Integers first, since they stand in for matrices.
    std::vector<KernelFamily> kernel_families() const override {
        const auto [integer_dots, matrices] = gpu_.multipliers();
        std::vector<KernelFamily> families;
        if (integer_dots) families.push_back(KernelFamily::integer_products);
        if (matrices) families.push_back(KernelFamily::batch_products);
        return families;
    }
    void give_up(KernelFamily family) const override { gpu_.give_up(family); }

    std::unique_ptr<device::Backend> open() const override { return std::make_unique<VulkanBackend>(gpu_); }

private:
    LazyGpu gpu_;
    VulkanMemory memory_{gpu_, Residence::device};
    VulkanMemory pinned_{gpu_, Residence::host};
};

}  // namespace

const std::vector<const device::Device*>& devices() {
    static const auto* const found = [] {
        auto* const all = new std::vector<const device::Device*>;
        try {
            for (Adapter& adapter : find_adapters()) all->push_back(new VulkanDevice(std::move(adapter)));
        } catch (const Error& error) {
            log(LogLevel::warning, "Vulkan is not used: {}", error.what());
        }
        return all;
    }();
    return *found;
}

}  // namespace tenon::vulkan
