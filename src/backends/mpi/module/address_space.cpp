#include "backends/mpi/module/address_space.h"

namespace tenon::mpi {

void AddressSpace::add(Address address, DeviceIndex device, bool is_host, std::unique_ptr<device::Memory> memory) {
    allocations_.emplace(address, Allocation{device, is_host, std::move(memory)});
}

void AddressSpace::remove(Address address) {
    const auto allocation = holder_of(address, 0);
    stand_ins_.erase(stand_ins_.lower_bound(address),
                     stand_ins_.lower_bound(address + allocation->second.memory->size()));
    allocations_.erase(allocation);
}

size_t AddressSpace::bytes_on(DeviceIndex device) const {
    size_t sum = 0;
    for (const auto& [address, allocation] : allocations_)
        sum += allocation.device == device ? allocation.memory->size() : 0;
    return sum;
}

std::map<Address, AddressSpace::Allocation>::iterator AddressSpace::holder_of(Address address, size_t size) {
    auto holder = allocations_.upper_bound(address);
    if (holder != allocations_.begin()) {
        --holder;
        const size_t capacity = holder->second.memory->size();
        if (size <= capacity && address - holder->first <= capacity - size) return holder;
    }
    fail("no allocation has the {} bytes at {:#x}", Grouped{size}, address);
}

std::map<Address, AddressSpace::StandIn>::iterator AddressSpace::stand_in_from(Address address) {
    const auto after = stand_ins_.upper_bound(address);
    if (after == stand_ins_.begin()) return after;
    const auto before = std::prev(after);
    return before->first + before->second.size > address ? before : after;
}

AddressSpace::Place AddressSpace::place_of(Address address, size_t size) {
    auto& [base, allocation] = *holder_of(address, size);
    for (auto entry = stand_in_from(address); entry != stand_ins_.end() && entry->first < address + size;) {
        allocation.memory->write(entry->first - base, entry->second.data.get(), entry->second.size);
        entry = stand_ins_.erase(entry);
        ++version_;
    }
    return {allocation.device, *allocation.memory, address - base};
}

std::byte* AddressSpace::resolve(Address address, size_t size, bool is_written) {
    if (const auto entry = stand_in_from(address); !is_written && entry != stand_ins_.end()) {
        const auto& [start, stand_in] = *entry;
        if (start <= address && address + size <= start + stand_in.size)
            return const_cast<std::byte*>(stand_in.data.get()) + (address - start);
    }
    const Place place = place_of(address, size);
    return place.memory.base() + place.offset;
}

void AddressSpace::store(Address address, const MappedShare& share) {
    const size_t size = share.selection.bytes();
    const Place place = place_of(address, size);
    // What kernels may assume of weights in a file.
    const bool is_aligned =
        (reinterpret_cast<uintptr_t>(share.data.get()) - address) % device::host_memory().alignment() == 0;
    if (holder_of(address, size)->second.is_host && share.selection.is_contiguous() && is_aligned) {
        stand_ins_[address] = {share.data, size};
        ++version_;
    } else {
        if (size == place.memory.size()) place.memory.expect_dense_use();
        place.memory.write_selected(place.offset, share.data.get(), share.selection);
    }
}

}  // namespace tenon::mpi
