#include "fake_gpu.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cpu/device.h"
#include "backends/reference/kernels.h"
#include "base/arithmetic.h"
#include "ir/ops.h"

namespace tenon::testing {
namespace {

// No page can be mapped here.
constexpr uintptr_t first_address = uintptr_t{1} << 55;

}  // namespace

class FakeGpu::Memory final : public device::Memory {
public:
    Memory(const FakeGpu& gpu, size_t start, size_t size) : gpu_(gpu), start_(start), size_(size) {
        std::memset(gpu.translate(Memory::base()), 0xff, size);
        gpu.living_ += size;
    }
    ~Memory() override {
        gpu_.living_ -= size_;
        EXPECT_TRUE(size_ == 0 || gpu_.is_idle()) << "memory was freed under queued work";
    }

    std::byte* base() const override { return reinterpret_cast<std::byte*>(first_address + start_); }
    size_t size() const override { return size_; }
    void write(size_t offset, const void* from, size_t bytes) override { std::memcpy(at(offset, bytes), from, bytes); }
    void read(size_t offset, void* to, size_t bytes) const override { std::memcpy(to, at(offset, bytes), bytes); }
    void fill(size_t offset, uint8_t value, size_t bytes) override { std::memset(at(offset, bytes), value, bytes); }

private:
    std::byte* at(size_t offset, size_t bytes) const {
        require(offset + bytes <= size_, "{} bytes at {} leave an allocation of {}", bytes, offset, size_);
        gpu_.work();
        return gpu_.translate(base() + offset);
    }

    const FakeGpu& gpu_;
    size_t start_;
    size_t size_;
};

class FakeGpu::Backend final : public device::Backend {
public:
    explicit Backend(const FakeGpu& gpu) : gpu_(gpu) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        ++gpu_.loads;
        auto loaded = std::make_unique<Segment>(gpu_);
        std::vector<std::byte*> real(addresses.size());
        const auto bind = [&](ir::TensorId id) {
            if (id == ir::none || real[program.tensors[id].buffer] != nullptr) return;
            const ir::BufferId buffer = program.tensors[id].buffer;
            real[buffer] = program.buffers[buffer].storage == ir::Storage::elided
                               ? loaded->registers.emplace_back(program.buffers[buffer].size).data()
                               : gpu_.translate(addresses[buffer]);
        };
        for (const ir::Op& op : ops) {
            std::ranges::for_each(op.inputs, bind);
            bind(op.output);
            bind(op.scratch);
            if (gpu_.faulty && op.operation.is<ir::MulMat>()) continue;
            loaded->kernels.emplace_back([operation = op.operation, operands = device::operands_of(program, op, real),
                                          scratch = device::view_of(program, op.scratch, real)] {
                if (scratch) std::memset(scratch.data, 0xff, scratch.extent());
                reference::run(operation, operands, 0, reference::work_items(operation, operands));
            });
        }
        return loaded;
    }

    void upload(std::byte* to, const std::byte* from, size_t bytes) override {
        gpu_.uploaded_bytes += bytes;
        gpu_.queue_.emplace_back([target = gpu_.translate(to), staged = std::vector(from, from + bytes)] {
            std::ranges::copy(staged, target);
        });
    }
    void upload_alongside(std::byte* to, const std::byte* from, size_t bytes) override {
        gpu_.uploaded_bytes += bytes;
        if (gpu_.queued_segments_ > 0) gpu_.overlapped_bytes += bytes;
        std::memcpy(gpu_.translate(to), from, bytes);
    }
    void download(std::byte* to, const std::byte* from, size_t bytes) override {
        gpu_.work();
        std::memcpy(to, gpu_.translate(from), bytes);
    }
    void wait(uint64_t /*event*/) override { gpu_.work(); }

private:
    struct Segment final : device::Executable {
        explicit Segment(const FakeGpu& owner) : gpu(owner) {}
        ~Segment() override { EXPECT_EQ(queued, 0) << "a segment was freed while it was queued"; }

        device::Outcome run(const device::RunOptions& options) override {
            if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
            gpu.events_.push_back(format("{} queues", gpu.name()));
            ++queued;
            ++gpu.queued_segments_;
            gpu.queue_.emplace_back([this] {
                --queued;
                --gpu.queued_segments_;
                gpu.events_.push_back(format("{} works", gpu.name()));
                for (const auto& kernel : kernels) kernel();
            });
            return device::Outcome::finished;
        }

        const FakeGpu& gpu;
        std::vector<std::function<void()>> kernels;
        std::deque<std::vector<std::byte>> registers;
        int queued = 0;
    };

    const FakeGpu& gpu_;
};

FakeGpu::FakeGpu(const char* name, std::vector<std::string>& events)
    : name_(name), events_(events), backend_(new ggml_backend{&handle_, open()}) {}

bool FakeGpu::supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const {
    return !operation.is<ir::HostCall>() && !refused.contains(operation.id()) &&
           reference::supports(operation, inputs, output);
}

bool FakeGpu::supports_fused(const ir::Program& program, ir::Step step) const {
    return cpu::device().supports_fused(program, step);
}

int64_t FakeGpu::scratch_bytes(const ir::Program& /*program*/, ir::Step step) const {
    ++scratch_requests;
    return step.front().operation.is<ir::MulMat>() ? 200 : 0;
}

std::unique_ptr<device::Backend> FakeGpu::open() const {
    return std::make_unique<Backend>(*this);
}

std::unique_ptr<device::Memory> FakeGpu::allocate(size_t bytes) const {
    if (bytes > std::min(largest_allocation, capacity - used_) || (bytes != 0 && allocations_before_failure-- == 0)) {
        throw OutOfMemory(format("{}: cannot allocate {} bytes", name_, bytes));
    }
    used_ += round_up(bytes, alignment());
    return std::make_unique<Memory>(*this, used_ - round_up(bytes, alignment()), bytes);
}

std::byte* FakeGpu::translate(const std::byte* address) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - first_address;
    require(offset <= used_, "{} was given an address that is not its own", name_);
    return store_->base() + offset;
}

void FakeGpu::work() const {
    for (; !queue_.empty(); queue_.pop_front()) queue_.front()();
}

}  // namespace tenon::testing
