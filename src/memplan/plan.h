#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon::memplan {

/// Bytes that must be private from step `first` to step `last`, both included.
struct Block {
    int64_t size;
    int32_t first;
    int32_t last;
};

struct Plan {
    /// One for each block. If all sizes are multiples of an alignment, so are these.
    std::vector<int64_t> offsets;
    int64_t size = 0;
};

/// Packs blocks into one range. A plan that wastes little and fits in `spare` bytes is not improved.
Plan pack(std::span<const Block> blocks, int64_t spare = 0);

/// Throws if an offset or a sum of sizes could overflow.
void require_addressable(std::span<const Block> blocks);

/// The most bytes alive at once, which no plan can go below.
int64_t peak_live_bytes(std::span<const Block> blocks);

}  // namespace tenon::memplan
