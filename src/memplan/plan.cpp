#include "memplan/plan.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace tenon::memplan {
namespace {

struct Placed {
    int64_t begin;
    int64_t end;
    int32_t last;
};

/// The start of the smallest gap that holds `size`, or else the end. `neighbours` are sorted by address.
int64_t best_fit(std::span<const Placed> neighbours, int64_t size) {
    int64_t best = -1;
    int64_t best_gap = std::numeric_limits<int64_t>::max();
    int64_t free_from = 0;
    for (const Placed& neighbour : neighbours) {
        const int64_t gap = neighbour.begin - free_from;
        if (gap >= size && gap < best_gap) {
            best = free_from;
            best_gap = gap;
        }
        free_from = std::max(free_from, neighbour.end);
    }
    return best >= 0 ? best : free_from;
}

/// After this no offset or sum can overflow.
void require_addressable(std::span<const Block> blocks) {
    int64_t room = int64_t{1} << 60;
    for (const Block& block : blocks) {
        require(block.size >= 0 && block.size <= room,
                "the graph's tensors are too large to address: together they may have 2^60 bytes");
        room -= block.size;
    }
}

int32_t step_count(std::span<const Block> blocks) {
    int32_t steps = 0;
    for (const Block& block : blocks) steps = std::max(steps, block.last + 1);
    return steps;
}

template <class Before>
std::vector<int32_t> order_by(std::span<const Block> blocks, Before before) {
    std::vector<int32_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int32_t a, int32_t b) { return before(blocks[a], blocks[b]); });
    return order;
}

/// What malloc would do. It is the quickest, and often good enough.
Plan pack_in_order_of_birth(std::span<const Block> blocks) {
    Plan plan{std::vector<int64_t>(blocks.size())};
    std::vector<Placed> alive;
    for (const int32_t index : order_by(blocks, [](const Block&a, const Block&b) { return a.first < b.first; })) {
        const Block& block = blocks[index];
        std::erase_if(alive, [&](const Placed& other) { return other.last < block.first; });
        const int64_t offset = plan.offsets[index] = best_fit(alive, block.size);
        if (block.size == 0) continue;
        alive.insert(std::ranges::upper_bound(alive, offset, {}, &Placed::begin),
                     {offset, offset + block.size, block.last});
        plan.size = std::max(plan.size, offset + block.size);
    }
    return plan;
}

/// Large blocks choose first and small ones fill the gaps.
Plan pack_largest_first(std::span<const Block> blocks) {
    // Placed blocks are listed under each span of steps that they touch, so neighbours are found without a scan.
    constexpr int32_t span_steps = 32;
    std::vector<std::vector<int32_t>> placed_in_span(step_count(blocks) / span_steps + 1);

    Plan plan{std::vector<int64_t>(blocks.size())};
    std::vector<Placed> neighbours;
    for (const int32_t index : order_by(blocks, [](const Block&a, const Block&b) { return a.size > b.size; })) {
        const Block& block = blocks[index];
        neighbours.clear();
        for (int32_t span = block.first / span_steps; span <= block.last / span_steps; ++span) {
            for (const int32_t other_index : placed_in_span[span]) {
                const Block& other = blocks[other_index];
                const int32_t first_shared = std::max(block.first, other.first);
                if (first_shared > std::min(block.last, other.last) || first_shared / span_steps != span) continue;
                neighbours.push_back({plan.offsets[other_index], plan.offsets[other_index] + other.size, other.last});
            }
            placed_in_span[span].push_back(index);
        }
        std::ranges::sort(neighbours, {}, &Placed::begin);
        plan.offsets[index] = best_fit(neighbours, block.size);
        plan.size = std::max(plan.size, plan.offsets[index] + block.size);
    }
    return plan;
}

}  // namespace

int64_t peak_live_bytes(std::span<const Block> blocks) {
    std::vector<int64_t> live(step_count(blocks) + 1);
    for (const Block& block : blocks) {
        live[block.first] += block.size;
        live[block.last + 1] -= block.size;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    return std::ranges::max(live);
}

Plan pack(std::span<const Block> blocks, int64_t spare) {
    require_addressable(blocks);
    Plan quick = pack_in_order_of_birth(blocks);
    // Spare bytes are not free, since a page is committed once it is used.
    constexpr int64_t negligible = 256 << 10;
    const int64_t waste = quick.size - peak_live_bytes(blocks);
    if (waste == 0 || (waste <= negligible && quick.size <= spare)) return quick;
    Plan careful = pack_largest_first(blocks);
    return careful.size < quick.size ? careful : quick;
}

}  // namespace tenon::memplan
