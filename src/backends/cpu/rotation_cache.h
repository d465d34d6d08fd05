#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ir/ops/position.h"

namespace tenon::cpu {

/// The cosines and sines of recent positions. Every layer turns the same tokens by the same angles, and working
/// them out costs far more than applying them. Entries are found by value, so they never go stale.
class RotationCache {
public:
    using Position = std::array<int32_t, 4>;

    /// Chooses the embedding for the following calls of `at`. `factors` is null or has `rope.pairs()` elements.
    void select(const ir::Rope& rope, const float* factors);

    /// `size()` cosines and then as many sines, laid out for the kernel of the embedding's mode.
    const float* at(const Position& position);
    int64_t size() const { return tables_.front().size; }

private:
    struct Slot {
        Position position;
        bool filled;
    };

    struct Table {
        ir::Rope rope;
        std::vector<float> factors;
        int64_t size;
        std::vector<Slot> slots;
        std::vector<float> values;
    };

    /// The selected one first.
    std::vector<Table> tables_;
};

}  // namespace tenon::cpu
