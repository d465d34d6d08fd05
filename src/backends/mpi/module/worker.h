#pragma once

#include <unordered_map>

#include "backends/mpi/module/address_space.h"
#include "backends/mpi/module/collectives.h"
#include "backends/mpi/module/inventory.h"
#include "backends/mpi/module/watchdog.h"

namespace tenon::mpi {

/// Carries out commands on a rank's own devices. Rank 0 has one too.
class Worker {
public:
    Worker(Link& link, Watchdog& watchdog, const Devices& devices, const Rank& rank);

    /// Returns the reply. A failure ends the job, since other ranks may be waiting for this one's results.
    Bytes carry_out(std::span<const std::byte> message);
    bool has_stopped() const { return has_stopped_; }

private:
    struct Loaded {
        DeviceIndex device;
        ir::Program program;
        std::vector<Address> addresses;
        std::unique_ptr<device::Executable> executable = nullptr;
        /// Of the address space, when `executable` was made.
        uint64_t version = 0;
    };

    void carry_out(Command command, ByteReader& reader, ByteWriter& reply);
    void answer(Command command, ByteReader& reader, ByteWriter& reply) const;
    std::string allocate(DeviceIndex device, Address address, size_t size);
    void keep(Address address, size_t size, const Digest& digest);
    void bind(Loaded& loaded);
    void run(Loaded& loaded, int most_threads);
    void exchange(ByteReader& reader);
    void read(Address address, std::byte* target, size_t size);
    void write(Address address, std::span<const std::byte> bytes);
    device::MemoryUse memory_use(DeviceIndex device) const;
    device::Backend& backend(DeviceIndex device);
    void wait_for_devices();

    Link& link_;
    Watchdog& watchdog_;
    Devices devices_;
    Rank rank_;
    /// Null until the device is used.
    std::vector<std::unique_ptr<device::Backend>> backends_;
    AddressSpace space_;
    std::unordered_map<uint64_t, Loaded> programs_;
    Collectives collectives_;
    bool keeps_shares_ = true;
    bool has_stopped_ = false;
};

}  // namespace tenon::mpi
