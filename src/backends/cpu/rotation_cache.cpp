#include "backends/cpu/rotation_cache.h"

#include <algorithm>
#include <span>

namespace tenon::cpu {
namespace {

/// The usual batch, so that a whole batch stays from one layer to the next.
constexpr size_t slot_count = 512;
/// Some models alternate between local and global layers, and shifting a cache turns its keys in yet another way.
constexpr size_t table_count = 4;

}  // namespace

void RotationCache::select(const ir::Rope& rope, const float* factors) {
    const std::span<const float> wanted(factors, factors != nullptr ? rope.pairs() : 0);
    auto found = std::ranges::find_if(
        tables_, [&](const Table& table) { return table.rope == rope && std::ranges::equal(table.factors, wanted); });
    if (found == tables_.end()) {
        if (tables_.size() == table_count) tables_.pop_back();
        const int64_t size = rope.pairs() * rope.pair_step();
        tables_.push_back({rope,
                           {wanted.begin(), wanted.end()},
                           size,
                           std::vector<Slot>(slot_count),
                           std::vector<float>(slot_count * 2 * size)});
        found = tables_.end() - 1;
    }
    std::rotate(tables_.begin(), found, found + 1);
}

const float* RotationCache::at(const Position& position) {
    Table& table = tables_.front();
    // The multipliers make an odd sum, so text tokens, whose coordinates are equal, take every slot in turn.
    const auto coordinate = [&](int axis) { return static_cast<uint32_t>(position[axis]); };
    const size_t index = (coordinate(0) + 2 * coordinate(1) + 46 * coordinate(2)) % slot_count;
    float* const cosines = table.values.data() + index * 2 * table.size;
    Slot& slot = table.slots[index];
    if (slot.filled && slot.position == position) return cosines;

    float* const sines = cosines + table.size;
    const auto pairs = static_cast<size_t>(table.rope.pairs());
    table.rope.rotations(position, table.factors.empty() ? nullptr : table.factors.data(), {cosines, pairs},
                         {sines, pairs});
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
