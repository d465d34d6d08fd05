#include "abi/plugins/device.h"

#include "abi/plugins/memory.h"
#include "abi/plugins/twins.h"
#include "ir/ops.h"

namespace tenon::abi::plugins {
namespace {

class Segment final : public device::Executable {
public:
    Segment(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
            const device::Device& device, std::shared_ptr<Queue> queue)
        : twins_(program, ops, addresses, device.memory().is_host()), device_(device), queue_(std::move(queue)) {}

    device::Outcome run(const device::RunOptions& /*options*/) override {
        for (PluginMemory* memory : twins_.memories()) memory->note_use(queue_);
        const ggml_status status = queue_->compute(twins_.graph());
        if (status == GGML_STATUS_ALLOC_FAILED) throw OutOfMemory(format("{} ran out of memory", device_.name()));
        require(status != GGML_STATUS_FAILED, "{} failed to compute its part of the graph", device_.name());
        return status == GGML_STATUS_ABORTED ? device::Outcome::stopped : device::Outcome::finished;
    }

private:
    TwinGraph twins_;
    const device::Device& device_;
    std::shared_ptr<Queue> queue_;
};

class PluginBackend final : public device::Backend {
public:
    PluginBackend(ggml_backend_t backend, const device::Device& device)
        : device_(device), queue_(std::make_shared<Queue>(backend)) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        return std::make_unique<Segment>(program, ops, addresses, device_, queue_);
    }

    void upload(std::byte* to, const std::byte* from, size_t bytes) override {
        PluginMemory& memory = memory_at(to);
        memory.write(to - memory.base(), from, bytes);
    }

    void upload_alongside(std::byte* to, const std::byte* from, size_t bytes) override {
        PluginMemory& memory = memory_at(to);
        memory.write_alongside(to - memory.base(), from, bytes);
    }

    void download(std::byte* to, const std::byte* from, size_t bytes) override {
        if (device_.memory().is_host()) return Backend::download(to, from, bytes);
        const PluginMemory& memory = memory_at(from);
        memory.read(from - memory.base(), to, bytes);
    }

    void wait(uint64_t /*event*/) override { queue_->wait(); }

private:
    PluginMemory& memory_at(const std::byte* address) const {
        PluginMemory* const memory = PluginMemory::find(address);
        require(memory != nullptr, "{} has no memory at {}", device_.name(), static_cast<const void*>(address));
        return *memory;
    }

    const device::Device& device_;
    std::shared_ptr<Queue> queue_;
};

}  // namespace

device::DeviceKind PluginDevice::kind() const {
    switch (functions_.type(original_)) {
        case GGML_BACKEND_DEVICE_TYPE_GPU: return device::DeviceKind::gpu;
        case GGML_BACKEND_DEVICE_TYPE_IGPU: return device::DeviceKind::integrated_gpu;
        default: return device::DeviceKind::accelerator;
    }
}

device::MemoryUse PluginDevice::memory_use() const {
    device::MemoryUse use{};
    functions_.memory(original_, &use.free, &use.total);
    return use;
}

const device::MemoryKind& PluginDevice::memory() const {
    return *deref(functions_.buffer_type(original_), "the plug-in's buffer type").kind;
}

bool PluginDevice::can_access(const device::MemoryKind& kind) const {
    // An integrated GPU may offer to work in pinned memory, but that is planned by the CPU's rules.
    if (kind.is_host()) return memory().is_host();
    const auto* const own = dynamic_cast<const PluginMemoryKind*>(&kind);
    return own != nullptr && functions_.supports_buffer_type(original_, own->original);
}

bool PluginDevice::supports_op(const ir::Program& program, const ir::Op& op) const {
    // RPC claims every op, but cannot call the client's functions.
    if (op.node == ir::none || op.operation.is<ir::HostCall>()) return false;
    const LoneNode lone(program, op);
    return functions_.supports_op(original_, &lone.node);
}

bool PluginDevice::wants_op(const ir::Program& program, const ir::Op& op) const {
    if (op.node == ir::none || functions_.wants_op == nullptr) return false;
    const LoneNode lone(program, op);
    return functions_.wants_op(original_, &lone.node);
}

std::unique_ptr<device::Backend> PluginDevice::open() const {
    ggml_backend_t backend = functions_.open(original_, nullptr);
    require(backend != nullptr, "cannot open {}", name());
    return adopt_backend(backend, *this);
}

std::unique_ptr<device::Backend> adopt_backend(ggml_backend_t backend, const device::Device& device) {
    return std::make_unique<PluginBackend>(backend, device);
}

}  // namespace tenon::abi::plugins
