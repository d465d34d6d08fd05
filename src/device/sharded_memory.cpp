#include "device/sharded_memory.h"

#include <algorithm>
#include <cmath>

namespace tenon::device {
namespace {

/// An owner's bytes within a range of a region, counted from the range's start.
Selection select(const Ownership::Region& region, const Device* owner, int64_t begin, int64_t end) {
    Selection pattern = region.selection_of(owner);
    if (begin % region.period == 0 && end % region.period == 0) {
        pattern.repeats = (end - begin) / region.period;
        return pattern;
    }
    Selection selection{end - begin, 1, {}};
    for (int64_t start = begin - begin % region.period; start < end; start += region.period) {
        for (const auto& [offset, bytes] : pattern.pieces) {
            const int64_t first = std::max(begin, start + offset);
            const int64_t last = std::min(end, start + offset + bytes);
            if (first < last) selection.pieces.push_back({first - begin, last - first});
        }
    }
    return selection;
}

}  // namespace

ShardedMemoryKind::ShardedMemoryKind(std::string name, std::vector<const Device*> members)
    : name_(std::move(name)), members_(std::move(members)) {}

ShardedMemoryKind::ShardedMemoryKind(const Device& main, std::vector<Share> shares)
    : name_(format("{}_Split", main.name())), main_(&main), shares_(std::move(shares)) {
    for (const Share& share : shares_) {
        require(std::isfinite(share.weight) && share.weight >= 0, "{} cannot have a share of {} of the rows",
                share.device->name(), share.weight);
        members_.push_back(share.device);
    }
    require(std::ranges::any_of(shares_, [](const Share& share) { return share.weight > 0; }),
            "no device has a share of the rows");
}

std::unique_ptr<Memory> ShardedMemoryKind::allocate(size_t bytes) const {
    return std::make_unique<ShardedMemory>(*this, bytes);
}

Ownership ShardedMemoryKind::divide_rows(const ir::Layout& matrix) const {
    require(is_matrix(matrix), "{} holds only contiguous matrices, not {}", name_, describe(matrix));
    return Ownership::of(matrix, device::divide_rows(matrix.shape[1], shares_));
}

Division divide_rows(int64_t rows, std::span<const ShardedMemoryKind::Share> shares) {
    // So that kernels' tiles are whole, and the parts of a result aligned.
    constexpr int64_t granule = 32;
    double total = 0;
    for (const auto& [device, weight] : shares) total += weight;
    Division division{1};
    double sum = 0;
    for (const auto& [device, weight] : shares) {
        sum += weight;
        const int64_t granules = std::llround(static_cast<double>(rows) * sum / total / granule);
        const int64_t end = sum == total ? rows : std::min(rows, granules * granule);
        division.runs.add(device, end - division.runs.total());
    }
    return division;
}

std::byte* ShardedMemory::base() const {
    // Not null, which would mean unallocated, and far from anything that the host has mapped.
    return reinterpret_cast<std::byte*>(uintptr_t{1} << 62);
}

/// Calls `visit(memory, offset in it, offset in the range, selection from there, whether an earlier call had the same
/// bytes)`. What lies between tensors is passed over.
template <class Visit>
void ShardedMemory::for_parts(size_t offset, size_t bytes, Visit visit) const {
    auto entry = tensors_.upper_bound(offset);
    if (entry != tensors_.begin()) --entry;
    for (; entry != tensors_.end() && entry->first < offset + bytes; ++entry) {
        const Tensor& tensor = entry->second;
        const auto begin = static_cast<int64_t>(std::max(offset, tensor.offset) - tensor.offset);
        const auto end = static_cast<int64_t>(std::min(offset + bytes - tensor.offset, tensor.bytes));
        for (size_t member = 0; begin < end && member < tensor.parts.size(); ++member) {
            if (!tensor.parts[member]) continue;
            const size_t done = tensor.offset + begin - offset;
            if (tensor.ownership.is_mirrored()) {
                visit(*tensor.parts[member], begin, done, Selection::all(end - begin), member > 0);
                continue;
            }
            const Ownership::Region& region = tensor.ownership.regions().front();
            const Device* const owner = kind_.members()[member];
            const Selection selection = select(region, owner, begin, end);
            if (!selection.pieces.empty())
                visit(*tensor.parts[member], region.local_offset(owner, begin), done, selection, false);
        }
    }
}

void ShardedMemory::write(size_t offset, const void* source, size_t bytes) {
    for_parts(offset, bytes, [&](Memory& memory, size_t at, size_t done, const Selection& selection, bool /*again*/) {
        memory.write_selected(at, static_cast<const std::byte*>(source) + done, selection);
    });
}

void ShardedMemory::read(size_t offset, void* destination, size_t bytes) const {
    for_parts(offset, bytes, [&](const Memory& memory, size_t at, size_t done, const Selection& selection, bool again) {
        if (again) return;
        std::byte* const target = static_cast<std::byte*>(destination) + done;
        if (selection.is_contiguous()) return memory.read(at, target + selection.pieces[0].offset, selection.bytes());
        std::vector<std::byte> packed(selection.bytes());
        memory.read(at, packed.data(), packed.size());
        const std::byte* next = packed.data();
        selection.for_each([&](int64_t start, int64_t length) {
            std::copy_n(next, length, target + start);
            next += length;
        });
    });
}

void ShardedMemory::fill(size_t offset, uint8_t value, size_t bytes) {
    for_parts(offset, bytes,
              [&](Memory& memory, size_t at, size_t /*done*/, const Selection& selection, bool /*again*/) {
                  memory.fill(at, value, selection.bytes());
              });
}

void ShardedMemory::expect_weights() {
    holds_weights_ = true;
    for (const auto& [offset, tensor] : tensors_) {
        for (const std::unique_ptr<Memory>& part : tensor.parts) {
            if (part) part->expect_weights();
        }
    }
}

void ShardedMemory::add_tensor(size_t offset, size_t bytes, Ownership ownership) {
    Tensor tensor{offset, bytes, std::move(ownership), {}};
    for (const Device* member : kind_.members()) {
        const size_t share = tensor.ownership.is_mirrored() ? bytes : tensor.ownership.bytes_of(member);
        tensor.parts.push_back(share != 0 ? member->memory().allocate(share) : nullptr);
        if (share != 0 && holds_weights_) tensor.parts.back()->expect_weights();
    }
    tensors_.erase(tensors_.lower_bound(offset), tensors_.lower_bound(offset + bytes));
    tensors_.emplace(offset, std::move(tensor));
}

const ShardedMemory::Tensor* ShardedMemory::find(size_t offset, size_t bytes) const {
    const auto after = tensors_.upper_bound(offset);
    if (after == tensors_.begin()) return nullptr;
    const Tensor& tensor = std::prev(after)->second;
    return offset + bytes <= tensor.offset + tensor.bytes ? &tensor : nullptr;
}

}  // namespace tenon::device
