#pragma once

#include <deque>
#include <set>

#include "abi/handles.h"

namespace tenon::testing {

/// The reference kernels, behind memory that the host cannot touch. All such devices give out the same addresses.
/// Queued work is put off until someone waits for it, so a missing wait gives wrong results.
class FakeGpu final : public device::Device, public device::MemoryKind {
public:
    /// `events` gets "NAME queues" and "NAME works" as those happen.
    FakeGpu(const char* name, std::vector<std::string>& events);

    const char* name() const override { return name_; }
    const char* description() const override { return "A fake"; }
    device::DeviceKind kind() const override { return device::DeviceKind::gpu; }
    device::MemoryUse memory_use() const override { return {capacity, capacity}; }
    const device::MemoryKind& memory() const override { return *this; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == this; }
    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override;
    bool copies_while_computing() const override { return has_copy_engine; }
    bool supports_fused(const ir::Program& program, ir::Step step) const override;
    int64_t scratch_bytes(const ir::Program& program, ir::Step step) const override;
    std::unique_ptr<device::Backend> open() const override;

    size_t alignment() const override { return 256; }
    size_t max_size() const override { return largest_allocation; }
    bool is_host() const override { return false; }
    std::unique_ptr<device::Memory> allocate(size_t bytes) const override;

    ggml_backend_t backend() const { return backend_.get(); }
    ggml_backend_buffer_type_t buffer_type() { return &type_; }
    size_t living_bytes() const { return living_; }
    bool is_idle() const { return queue_.empty(); }

    std::set<ir::OpId> refused;
    size_t largest_allocation = capacity;
    /// Counts down with each allocation, and fails the one that finds it at 0.
    mutable int allocations_before_failure = -1;
    bool has_copy_engine = false;
    /// Makes it skip its products, as a bad driver might.
    bool faulty = false;
    /// How often it has been asked for scratch memory, which is part of compiling, and given a segment to load.
    mutable int scratch_requests = 0;
    mutable int loads = 0;
    mutable size_t uploaded_bytes = 0;
    /// Those of them that overtook a queued segment.
    mutable size_t overlapped_bytes = 0;

private:
    class Memory;
    class Backend;
    static constexpr size_t capacity = 256 << 20;

    std::byte* translate(const std::byte* address) const;
    void work() const;

    const char* name_;
    std::vector<std::string>& events_;
    std::unique_ptr<device::Memory> store_ = device::host_memory().allocate(capacity);
    mutable size_t used_ = 0;
    mutable size_t living_ = 0;
    mutable int queued_segments_ = 0;
    mutable std::deque<std::function<void()>> queue_;

    ggml_backend_buffer_type type_{this, &handle_, name_};
    ggml_backend_device handle_{this, nullptr, &type_};
    std::unique_ptr<ggml_backend> backend_;
};

}  // namespace tenon::testing
