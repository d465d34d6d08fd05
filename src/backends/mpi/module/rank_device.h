#pragma once

#include <map>

#include "backends/mpi/module/rank_memory.h"

namespace tenon::mpi {

/// A device of any rank, even a CPU, has memory of its own, so clients see it as a GPU.
class RankDevice final : public device::Device, public device::Remote {
public:
    /// `twin` is a device of this process that has the same kernels, or null.
    RankDevice(Target target, const Offer& offer, int threads, const Device* twin);

    const char* name() const override { return memory_.name(); }
    const char* description() const override { return description_.c_str(); }
    device::DeviceKind kind() const override { return device::DeviceKind::gpu; }
    device::MemoryUse memory_use() const override { return ask<device::MemoryUse>(Command::memory_use); }
    device::Limits measure(int /*threads*/) const override { return ask<device::Limits>(Command::measure); }

    const device::MemoryKind& memory() const override { return memory_; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == &memory_; }
    const Remote* remote() const override { return this; }
    bool reaches_peer(const Device& other) const override { return other.is_remote(); }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override;
    bool supports_fused(const ir::Program& program, ir::Step step) const override;
    int64_t scratch_bytes(const ir::Program& program, ir::Step step) const override;
    std::unique_ptr<device::Backend> open() const override;

    device::RankTraffic traffic() const override;
    std::optional<device::LinkSpeed> measure_link() const override;

private:
    template <class Answer>
    Answer ask(Command command) const {
        const auto lock = target_.dispatcher.lock();
        target_.dispatcher.tell(target_.rank, command, target_.device);
        return ByteReader(target_.dispatcher.answer(target_.rank)).get<Answer>();
    }
    /// A model's layers are alike, so few questions have to travel.
    template <class Answer>
    Answer ask_once(Command command, const Bytes& question) const;

    Target target_;
    RankMemoryKind memory_;
    std::string description_;
    const Device* twin_;
    mutable std::map<std::pair<Command, Bytes>, Bytes> answers_;
};

}  // namespace tenon::mpi
