#pragma once

#include <map>
#include <memory>

#include "backends/mpi/module/commands.h"
#include "backends/mpi/module/shares.h"
#include "device/device.h"

namespace tenon::mpi {

/// A rank's allocations, by the addresses that rank 0 knows them by. In host memory, a mapped file may stand in for a
/// stretch of one, whose own pages are then never committed.
class AddressSpace {
public:
    struct Place {
        DeviceIndex device;
        device::Memory& memory;
        size_t offset;
    };

    void add(Address address, DeviceIndex device, bool is_host, std::unique_ptr<device::Memory> memory);
    void remove(Address address);
    size_t bytes_on(DeviceIndex device) const;

    // These throw unless the bytes lie in one allocation.

    DeviceIndex device_at(Address address) { return holder_of(address, 0)->second.device; }
    /// The bytes are there on return, even if a file stood in for them.
    Place place_of(Address address, size_t size);
    /// An address on their device.
    std::byte* resolve(Address address, size_t size, bool is_written);
    void store(Address address, const MappedShare& share);

    /// Changes whenever `resolve` may give another answer.
    uint64_t version() const { return version_; }

private:
    struct Allocation {
        DeviceIndex device;
        bool is_host;
        std::unique_ptr<device::Memory> memory;
    };
    struct StandIn {
        std::shared_ptr<const std::byte> data;
        size_t size;
    };

    std::map<Address, Allocation>::iterator holder_of(Address address, size_t size);
    /// The first that ends after the address.
    std::map<Address, StandIn>::iterator stand_in_from(Address address);

    std::map<Address, Allocation> allocations_;
    std::map<Address, StandIn> stand_ins_;
    uint64_t version_ = 1;
};

}  // namespace tenon::mpi
