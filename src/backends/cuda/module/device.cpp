#include "backends/cuda/module/device.h"

#include <algorithm>

#include "backends/cuda/module/collectives.h"
#include "backends/cuda/module/queue.h"
#include "base/available_memory.h"
#include "device/bus_address.h"

namespace tenon::cuda {
namespace {

class GpuMemory final : public device::Memory {
public:
    GpuMemory(Queue& queue, size_t size) : queue_(queue), base_(queue.allocate(size)), size_(size) {}
    GpuMemory(const GpuMemory&) = delete;
    ~GpuMemory() override { queue_.free(base_); }

    std::byte* base() const override { return base_; }
    size_t size() const override { return size_; }

    // Whatever can see the memory afterwards comes later in the same stream, so these two need not wait.
    void write(size_t offset, const void* source, size_t bytes) override {
        queue_.upload(base_ + offset, static_cast<const std::byte*>(source), bytes);
    }
    void fill(size_t offset, uint8_t value, size_t bytes) override { queue_.fill(base_ + offset, value, bytes); }

    void read(size_t offset, void* destination, size_t bytes) const override {
        queue_.download(static_cast<std::byte*>(destination), base_ + offset, bytes);
    }

    bool copy_on_device(size_t offset, const Memory& source, size_t source_offset, size_t bytes) override {
        const auto* const own = dynamic_cast<const GpuMemory*>(&source);
        if (own == nullptr || &own->queue_ != &queue_) return false;
        queue_.copy(base_ + offset, own->base_ + source_offset, bytes);
        return true;
    }

private:
    Queue& queue_;
    std::byte* base_;
    size_t size_;
};

class GpuMemoryKind final : public device::MemoryKind {
public:
    GpuMemoryKind(const char* name, Queue& queue) : name_(name), queue_(queue) {}

    const char* name() const override { return name_; }
    size_t alignment() const override { return 128; }
    size_t max_size() const override { return SIZE_MAX; }
    bool is_host() const override { return false; }
    std::unique_ptr<device::Memory> allocate(size_t bytes) const override {
        return std::make_unique<GpuMemory>(queue_, bytes);
    }

private:
    const char* name_;
    Queue& queue_;
};

class CapturedProgram final : public device::Executable {
public:
    CapturedProgram(Queue& queue, Graph graph) : queue_(queue), graph_(std::move(graph)) {}

    device::Outcome run(const device::RunOptions& options) override {
        if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
        queue_.launch(graph_);
        return device::Outcome::finished;
    }

private:
    Queue& queue_;
    Graph graph_;
};

/// A misaligned load would end the context, and with it every other use of the GPU in the process.
void require_aligned(const Step& step, ir::TensorId id) {
    const device::View view = step.view(id);
    if (!view || view.empty() || reinterpret_cast<uintptr_t>(view.data) % alignment_of(view.type) == 0) return;
    fail("CUDA: {} must start at a multiple of {} bytes", ir::describe(view), alignment_of(view.type));
}

void enqueue(const Step& step, const Stream& stream) {
    const OpKernel* const kernel = kernel_for(step);
    require(kernel != nullptr, "CUDA: no kernel for this {}", ir::info(step.operation().id()).name);
    for (const ir::Op& op : step.ops) {
        for (const ir::TensorId input : op.inputs) require_aligned(step, input);
        require_aligned(step, op.output);
    }
    kernel->enqueue(step, stream);
}

class GpuBackend final : public device::Backend {
public:
    explicit GpuBackend(Queue& queue) : queue_(queue) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        Graph graph = queue_.capture([&](const Stream& stream) {
            for (size_t index = 0; index < ops.size(); index += ops[index].step_size) {
                enqueue({program, ops.subspan(index, ops[index].step_size), addresses}, stream);
            }
        });
        return std::make_unique<CapturedProgram>(queue_, std::move(graph));
    }

    void upload(std::byte* to, const std::byte* from, size_t bytes) override { queue_.upload(to, from, bytes); }

    void upload_alongside(std::byte* to, const std::byte* from, size_t bytes) override {
        queue_.upload_alongside(to, from, bytes);
    }

    void download(std::byte* to, const std::byte* from, size_t bytes) override {
        queue_.download(to, from, bytes);
        queue_.report_fault();
    }

    void copy_from_peer(std::byte* to, Backend& peer, const std::byte* from, size_t bytes) override {
        queue_.copy_from(dynamic_cast<GpuBackend&>(peer).queue_, to, from, bytes);
    }

    bool exchange(const device::Collective& collective) override {
        std::vector<Queue*> queues;
        for (const device::Member& member : collective.members) {
            auto* const backend = dynamic_cast<GpuBackend*>(member.backend);
            if (backend == nullptr) return false;
            queues.push_back(&backend->queue_);
        }
        return cuda::exchange(collective, queues);
    }

    uint64_t record() override { return queue_.record(); }

    void wait(uint64_t event) override {
        queue_.wait(event);
        queue_.report_fault();
    }

private:
    Queue& queue_;
};

/// The best of several rounds, by the GPU's own clock. The first also loads the kernel.
double best_rate(const Stream& stream, const std::function<double()>& enqueue_work) {
    constexpr int rounds = 4;
    const Event start = make_event(cudaEventDefault);
    const Event end = make_event(cudaEventDefault);
    double best = 0;
    for (int round = 0; round < rounds; ++round) {
        check(cudaEventRecord(start.get(), stream.handle), "record an event");
        const double work = enqueue_work();
        check(cudaEventRecord(end.get(), stream.handle), "record an event");
        check(cudaEventSynchronize(end.get()), "finish its work");
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "time its work");
        best = std::max(best, 1000 * work / milliseconds);
    }
    return best;
}

class Gpu final : public device::Device {
public:
    Gpu(std::string name, int ordinal, const cudaDeviceProp& properties, const device::MemoryKind& pinned)
        : name_(std::move(name)),
          properties_(properties),
          queue_(ordinal, name_, Hardware(properties)),
          memory_(name_.c_str(), queue_),
          pinned_(pinned) {}

    const char* name() const override { return name_.c_str(); }
    const char* description() const override { return properties_.name; }
    device::DeviceKind kind() const override {
        return properties_.integrated != 0 ? device::DeviceKind::integrated_gpu : device::DeviceKind::gpu;
    }

    device::MemoryUse memory_use() const override {
        device::MemoryUse use{};
        queue_.exclusively([&](const Stream&) { check(cudaMemGetInfo(&use.free, &use.total), "report its memory"); });
        // An integrated GPU has the system's memory, of which the driver counts the page cache as taken.
        if (properties_.integrated != 0)
            use.free = std::min<size_t>(free_system_memory().value_or(use.free), use.total);
        return use;
    }

    std::vector<device::Feature> features() const override {
        return {{"COMPUTE_CAPABILITY", format("{}.{}", properties_.major, properties_.minor)},
                device::bus_address(properties_.pciDomainID, properties_.pciBusID, properties_.pciDeviceID, 0)};
    }

    device::Limits measure(int /*threads*/) const override {
        // Far more than the cache holds, and enough threads to fill the GPU several times over.
        const size_t bytes = std::min(memory_use().free / 2, size_t{128} * properties_.l2CacheSize);
        const int threads = 4 * properties_.multiProcessorCount * properties_.maxThreadsPerMultiProcessor;
        GpuMemory zeros(queue_, bytes);
        zeros.fill(0, 0, bytes);
        device::Limits limits{};
        queue_.exclusively([&](const Stream& stream) {
            const auto rate = [&](Peak peak) {
                return best_rate(stream, [&] { return enqueue_peak(stream, peak, threads, zeros.base(), bytes); });
            };
            limits = {rate(Peak::read), rate(Peak::int8), rate(Peak::f32)};
        });
        return limits;
    }

    const device::MemoryKind& memory() const override { return memory_; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == &memory_; }
    bool reaches_peer(const Device& other) const override { return dynamic_cast<const Gpu*>(&other) != nullptr; }
    const device::MemoryKind* pinned_memory() const override { return &pinned_; }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        ir::Program program;
        const auto add = [&](const ir::Layout& layout) {
            program.tensors.push_back({layout});
            return static_cast<ir::TensorId>(program.tensors.size()) - 1;
        };
        ir::Op op{operation};
        for (int i = 0; i < ir::max_inputs; ++i) op.inputs[i] = inputs.has(i) ? add(*inputs.layouts[i]) : ir::none;
        op.output = add(output);
        return kernel_for({program, {&op, 1}}) != nullptr;
    }

    bool copies_while_computing() const override { return true; }

    bool supports_fused(const ir::Program& program, ir::Step step) const override {
        return kernel_for({program, step}) != nullptr;
    }

    int64_t scratch_bytes(const ir::Program& program, ir::Step step) const override {
        const OpKernel* const kernel = kernel_for({program, step});
        return kernel != nullptr && kernel->scratch_bytes != nullptr ? kernel->scratch_bytes({program, step}) : 0;
    }

    std::vector<device::KernelFamily> kernel_families() const override {
        using enum device::KernelFamily;
        std::vector families{decode, batch_products, batch_attention};
        std::erase_if(families, [&](device::KernelFamily family) { return !queue_.hardware().has(family); });
        return families;
    }
    void give_up(device::KernelFamily family) const override { queue_.give_up(family); }

    std::unique_ptr<device::Backend> open() const override { return std::make_unique<GpuBackend>(queue_); }

private:
    std::string name_;
    cudaDeviceProp properties_;
    mutable Queue queue_;
    GpuMemoryKind memory_;
    const device::MemoryKind& pinned_;
};

}  // namespace

std::unique_ptr<device::Device> make_device(std::string name, int ordinal, const cudaDeviceProp& properties,
                                            const device::MemoryKind& pinned) {
    return std::make_unique<Gpu>(std::move(name), ordinal, properties, pinned);
}

}  // namespace tenon::cuda
