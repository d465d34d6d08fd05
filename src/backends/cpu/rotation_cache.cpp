#include "backends/cpu/rotation_cache.h"

#include <algorithm>
#include <span>

#include "base/arithmetic.h"

namespace tenon::cpu {

void RotationCache::reserve(const ir::Rope& rope) {
    if (size_of(rope) <= largest_size_) return;
    const int64_t size = round_up(size_of(rope), 16);
    const size_t table_bytes = slot_count * sizeof(Slot) + (1 + 2 * slot_count) * size * sizeof(float);
    memory_ = device::host_memory().allocate(table_count * table_bytes);
    largest_size_ = size;
    for (int i = 0; i < table_count; ++i) {
        auto* const slots = reinterpret_cast<Slot*>(memory_->base() + i * table_bytes);
        auto* const floats = reinterpret_cast<float*>(slots + slot_count);
        tables_[i] = {false, {}, false, slots, floats, floats + size};
    }
}

void RotationCache::select(const ir::Rope& rope, const float* factors) {
    const std::span<const float> wanted(factors, factors != nullptr ? rope.pairs() : 0);
    auto* found = std::ranges::find_if(tables_, [&](const Table& table) {
        return table.in_use && table.rope == rope && table.has_factors == (factors != nullptr) &&
               std::equal(wanted.begin(), wanted.end(), table.factors);
    });
    if (found == tables_.end()) {
        Table& oldest = *--found;
        oldest = {true, rope, factors != nullptr, oldest.slots, oldest.factors, oldest.values};
        std::ranges::copy(wanted, oldest.factors);
        std::fill_n(oldest.slots, slot_count, Slot{});
    }
    std::rotate(tables_.begin(), found, found + 1);
}

const float* RotationCache::at(const Position& position) {
    Table& table = tables_.front();
    // The multipliers make an odd sum, so text tokens, whose coordinates are equal, take every slot in turn.
    const auto coordinate = [&](int axis) { return static_cast<uint32_t>(position[axis]); };
    const size_t index = (coordinate(0) + 2 * coordinate(1) + 46 * coordinate(2)) % slot_count;
    float* const cosines = table.values + index * 2 * size();
    Slot& slot = table.slots[index];
    if (slot.filled && slot.position == position) return cosines;

    float* const sines = cosines + size();
    const auto pairs = static_cast<size_t>(table.rope.pairs());
    table.rope.rotations(position, table.has_factors ? table.factors : nullptr, {cosines, pairs}, {sines, pairs});
    if (table.rope.mode == ir::RopeMode::adjacent) {
        for (size_t pair = pairs; pair-- > 0;) {
            cosines[2 * pair] = cosines[2 * pair + 1] = cosines[pair];
            sines[2 * pair + 1] = sines[pair];
            sines[2 * pair] = -sines[pair];
        }
    }
    slot = {position, true};
    return cosines;
}

}  // namespace tenon::cpu
