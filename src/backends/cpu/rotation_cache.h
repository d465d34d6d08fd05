#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "device/memory.h"
#include "ir/ops/position.h"

namespace tenon::cpu {

/// The cosines and sines of recent positions. Every layer turns the same tokens by the same angles, and working
/// them out costs far more than applying them. Entries are found by value, so they never go stale.
class RotationCache {
public:
    using Position = std::array<int32_t, 4>;

    /// Makes room for an embedding of this size. If that takes more memory, all entries are forgotten.
    void reserve(const ir::Rope& rope);

    /// Chooses the embedding for the following calls of `at`. `factors` is null or has `rope.pairs()` elements.
    void select(const ir::Rope& rope, const float* factors);

    /// `size()` cosines and then as many sines, laid out for the kernel of the embedding's mode.
    const float* at(const Position& position);
    int64_t size() const { return size_of(tables_.front().rope); }

private:
    /// The usual batch, so that a whole batch stays from one layer to the next.
    static constexpr int64_t slot_count = 512;
    /// Some models alternate between local and global layers, and shifting a cache turns its keys in yet another way.
    static constexpr int table_count = 4;

    struct Slot {
        Position position;
        bool filled;
    };

    /// Its pointers are into `memory_`.
    struct Table {
        bool in_use;
        ir::Rope rope;
        bool has_factors;
        Slot* slots;
        float* factors;
        float* values;
    };

    static int64_t size_of(const ir::Rope& rope) { return rope.pairs() * rope.pair_step(); }

    /// The selected one first.
    std::array<Table, table_count> tables_{};
    int64_t largest_size_ = -1;
    std::unique_ptr<device::Memory> memory_;
};

}  // namespace tenon::cpu
