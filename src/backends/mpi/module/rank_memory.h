#pragma once

#include "backends/mpi/module/dispatcher.h"

namespace tenon::mpi {

/// One device of one rank, as rank 0 reaches it.
struct Target {
    Dispatcher& dispatcher;
    int rank;
    DeviceIndex device;

    /// Queued. The bytes may be reused on return.
    void write(Address address, const std::byte* source, const device::Selection& selection) const;
    /// The bytes are there after the next wait.
    void read_later(std::byte* target, Address address, size_t size) const;
    void wait() const;
};

inline Address address_of(const std::byte* pointer) {
    return reinterpret_cast<uintptr_t>(pointer);
}

class RankMemoryKind final : public device::MemoryKind {
public:
    RankMemoryKind(Target target, const Offer& offer)
        : target_(target), offer_(offer), name_(format("Rank{}.{}", target.rank, offer.name)) {}

    const char* name() const override { return name_.c_str(); }
    size_t alignment() const override { return offer_.alignment; }
    size_t max_size() const override { return offer_.max_size; }
    bool is_host() const override { return false; }
    std::unique_ptr<device::Memory> allocate(size_t bytes) const override;

private:
    Target target_;
    const Offer& offer_;
    std::string name_;
};

}  // namespace tenon::mpi
