#include "abi/compute/client_memory.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "abi/handles.h"
#include "device/sharded_memory.h"

namespace tenon::abi {

void ClientMemory::note(ir::TensorId id, const std::byte* data, int64_t bytes, const ggml_backend_buffer* buffer) {
    const auto address = reinterpret_cast<uintptr_t>(data);
    Region region{&device::host_memory(), nullptr, address, address + bytes, nullptr};
    if (buffer != nullptr) {
        const device::Memory* const memory = buffer->memory.get();
        const auto base = reinterpret_cast<uintptr_t>(memory->base());
        region.kind = buffer->buft->kind;
        if (device::as_sharded(region.kind) != nullptr) region.space = memory;
        if (base <= region.begin && region.end <= base + memory->size())
            region = {region.kind, region.space, base, base + memory->size(), memory};
        region.holds_weights = buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    }
    // A model's tensors lie in few allocations. A region that this misses is merged with its twin later.
    constexpr ptrdiff_t recent = 8;
    const auto known = std::find(regions_.end() - std::min(recent, std::ssize(regions_)), regions_.end(), region);
    uses_.push_back({id, address, static_cast<size_t>(known - regions_.begin())});
    if (known == regions_.end()) regions_.push_back(region);
}

void ClientMemory::bind(runtime::BoundProgram& bound) {
    std::vector<size_t> order(regions_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) {
        const Region& region = regions_[index];
        return std::tuple(reinterpret_cast<uintptr_t>(region.kind), reinterpret_cast<uintptr_t>(region.space),
                          region.begin);
    });

    std::vector<ir::BufferId> buffers(regions_.size());
    for (size_t next = 0; next < order.size();) {
        Region merged = regions_[order[next]];
        for (; next < order.size(); ++next) {
            const Region& region = regions_[order[next]];
            const bool overlaps = region.begin < merged.end || region.begin == merged.begin;
            if (region.kind != merged.kind || region.space != merged.space || !overlaps) break;
            if (region != merged) merged.memory = nullptr;
            merged.holds_weights &= region.holds_weights;
            merged.end = std::max(merged.end, region.end);
            buffers[order[next]] = static_cast<ir::BufferId>(bound.program.buffers.size());
        }
        bound.add_buffer(
            {.size = static_cast<int64_t>(merged.end - merged.begin), .holds_weights = merged.holds_weights},
            merged.kind, reinterpret_cast<std::byte*>(merged.begin),
            {merged.memory, merged.memory != nullptr ? merged.memory->serial : 0});
    }
    for (const Use& use : uses_) {
        ir::Tensor& tensor = bound.program.tensors[use.tensor];
        tensor.buffer = buffers[use.region];
        tensor.offset = static_cast<int64_t>(use.address - reinterpret_cast<uintptr_t>(bound.addresses[tensor.buffer]));
    }
}

}  // namespace tenon::abi
