// The module's entry point: the GPUs that it can use, and pinned host memory.

#include "backends/cuda/module.h"

#include <cstring>

#include "backends/cuda/module/blas.h"
#include "backends/cuda/module/device.h"
#include "backends/cuda/module/status.h"

namespace tenon::cuda {
namespace {

void* allocate_pinned(size_t bytes) {
    void* memory = nullptr;
    return succeeded(cudaHostAlloc(&memory, std::max<size_t>(bytes, 1), cudaHostAllocPortable)) ? memory : nullptr;
}

void free_pinned(void* memory) {
    succeeded(cudaFreeHost(memory));
}

bool pin(void* memory, size_t bytes) {
    // A file that is mapped read-only can be pinned only as such, which not every GPU allows.
    return succeeded(cudaHostRegister(memory, bytes, cudaHostRegisterPortable)) ||
           succeeded(cudaHostRegister(memory, bytes, cudaHostRegisterPortable | cudaHostRegisterReadOnly));
}

void unpin(void* memory) {
    succeeded(cudaHostUnregister(memory));
}

class PinnedMemory final : public device::Memory {
public:
    PinnedMemory(void* base, size_t size) : base_(static_cast<std::byte*>(base)), size_(size) {}

    std::byte* base() const override { return base_.get(); }
    size_t size() const override { return size_; }
    void write(size_t offset, const void* source, size_t bytes) override {
        std::memcpy(base() + offset, source, bytes);
    }
    void read(size_t offset, void* destination, size_t bytes) const override {
        std::memcpy(destination, base() + offset, bytes);
    }
    void fill(size_t offset, uint8_t value, size_t bytes) override { std::memset(base() + offset, value, bytes); }

private:
    Owned<std::byte*, free_pinned> base_;
    size_t size_;
};

class PinnedMemoryKind final : public device::MemoryKind {
public:
    const char* name() const override { return "CUDA_Host"; }
    size_t alignment() const override { return device::host_memory().alignment(); }
    size_t max_size() const override { return device::host_memory().max_size(); }
    bool is_host() const override { return true; }

    /// Memory that cannot be pinned is only slower to copy.
    std::unique_ptr<device::Memory> allocate(size_t bytes) const override {
        void* const base = allocate_pinned(bytes);
        if (base == nullptr) return device::host_memory().allocate(bytes);
        return std::make_unique<PinnedMemory>(base, bytes);
    }
};

const Module* start() {
    auto module = std::make_unique<Module>(Module{{}, {}, {allocate_pinned, free_pinned, pin, unpin}});
    static const auto* const pinned = new PinnedMemoryKind;
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (!succeeded(status)) {
        count = 0;
        if (status != cudaErrorNoDevice) module->problems.emplace_back(cudaGetErrorString(status));
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) {
        cudaDeviceProp properties{};
        if (const cudaError_t asked = cudaGetDeviceProperties(&properties, ordinal); !succeeded(asked)) {
            module->problems.push_back(format("device {}: {}", ordinal, cudaGetErrorString(asked)));
        } else if (properties.major * 10 + properties.minor < 75) {
            module->problems.push_back(format("{} lacks compute capability 7.5", +properties.name));
        } else {
            const std::string name = format("CUDA{}", module->devices.size());
            module->devices.push_back(make_device(name, ordinal, properties, *pinned).release());
        }
    }
    if (!module->devices.empty() && !Blas::is_installed())
        module->problems.emplace_back("cuBLAS is not installed, so long prompts are slower");
    return module.release();
}

}  // namespace
}  // namespace tenon::cuda

const tenon::cuda::Module* tenon_cuda_module() {
    // Never destroyed, because clients free their back ends from static destructors.
    static const tenon::cuda::Module* const module = tenon::cuda::start();
    return module;
}
