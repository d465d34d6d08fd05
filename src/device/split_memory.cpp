#include "device/split_memory.h"

#include <algorithm>
#include <cmath>

namespace tenon::device {

SplitMemoryKind::SplitMemoryKind(const Device& main, std::vector<Share> shares)
    : main_(main), shares_(std::move(shares)), name_(format("{}_Split", main.name())) {
    for (const Share& share : shares_) {
        require(std::isfinite(share.weight) && share.weight >= 0, "{} cannot have a share of {} of the rows",
                share.device->name(), share.weight);
    }
    require(std::ranges::any_of(shares_, [](const Share& share) { return share.weight > 0; }),
            "no device has a share of the rows");
}

std::unique_ptr<Memory> SplitMemoryKind::allocate(size_t bytes) const {
    return std::make_unique<SplitMemory>(*this, bytes);
}

std::vector<RowRange> SplitMemoryKind::divide(int64_t rows) const {
    // So that kernels' tiles are whole, and the parts of a result aligned.
    constexpr int64_t granule = 32;
    double total = 0;
    for (const Share& share : shares_) total += share.weight;
    std::vector<RowRange> ranges;
    double sum = 0;
    int64_t first = 0;
    for (const Share& share : shares_) {
        sum += share.weight;
        const int64_t granules = std::llround(static_cast<double>(rows) * sum / total / granule);
        const int64_t end = sum == total ? rows : std::min(rows, granules * granule);
        if (end > first) ranges.push_back({share.device, first, end - first});
        first = end;
    }
    return ranges;
}

std::byte* SplitMemory::base() const {
    // Not null, which would mean unallocated, and far from anything that the host has mapped.
    return reinterpret_cast<std::byte*>(uintptr_t{1} << 62);
}

/// Calls `visit(memory, offset in it, offset in the range, bytes)`. What lies between matrices is passed over.
template <class Visit>
void SplitMemory::for_slices(size_t offset, size_t bytes, Visit visit) const {
    auto slice = slices_.upper_bound(offset);
    if (slice != slices_.begin()) --slice;
    for (; slice != slices_.end() && slice->first < offset + bytes; ++slice) {
        const size_t begin = std::max(offset, slice->first);
        const size_t end = std::min(offset + bytes, slice->first + slice->second.bytes);
        if (begin < end) visit(*slice->second.memory, begin - slice->first, begin - offset, end - begin);
    }
}

void SplitMemory::write(size_t offset, const void* source, size_t bytes) {
    for_slices(offset, bytes, [&](Memory& memory, size_t at, size_t done, size_t part) {
        memory.write(at, static_cast<const std::byte*>(source) + done, part);
    });
}

void SplitMemory::read(size_t offset, void* destination, size_t bytes) const {
    for_slices(offset, bytes, [&](const Memory& memory, size_t at, size_t done, size_t part) {
        memory.read(at, static_cast<std::byte*>(destination) + done, part);
    });
}

void SplitMemory::fill(size_t offset, uint8_t value, size_t bytes) {
    for_slices(offset, bytes,
               [&](Memory& memory, size_t at, size_t /*done*/, size_t part) { memory.fill(at, value, part); });
}

void SplitMemory::add_matrix(size_t offset, const ir::Layout& layout) {
    require(SplitMemoryKind::can_hold(layout), "{} holds only contiguous matrices, not {}", kind_.name(),
            describe(layout));
    if (layout.empty()) return;
    const auto row = static_cast<size_t>(row_bytes(layout.type, layout.shape[0]));
    std::map<size_t, Slice> added;
    for (const auto& [device, first, count] : kind_.divide(layout.shape[1])) {
        added[offset + first * row] = {count * row, device->memory().allocate(count * row)};
    }
    slices_.erase(slices_.lower_bound(offset), slices_.lower_bound(offset + layout.extent()));
    slices_.merge(added);
}

std::byte* SplitMemory::slice_at(size_t offset, size_t bytes) const {
    const auto found = slices_.find(offset);
    require(found != slices_.end() && found->second.bytes == bytes, "only whole matrices of {} can be multiplied",
            kind_.name());
    return found->second.memory->base();
}

}  // namespace tenon::device
