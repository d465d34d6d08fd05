#include "memplan/plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <queue>
#include <set>
#include <utility>

#include "base/error.h"

namespace tenon::memplan {
namespace {

struct Placed {
    int64_t begin;
    int64_t end;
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

/// Hands out the smallest gap that is large enough, or else room at the end.
class BestFitHeap {
public:
    int64_t take(int64_t size) {
        const auto gap = by_size_.lower_bound({size, 0});
        if (gap == by_size_.end()) return std::exchange(end_, end_ + size);
        const auto [room, begin] = *gap;
        remove(by_address_.find(begin));
        if (room > size) add(begin + size, begin + room);
        return begin;
    }

    void give_back(int64_t begin, int64_t end) {
        auto above = by_address_.lower_bound(begin);
        if (above != by_address_.end() && above->first == end) {
            end = above->second;
            remove(above++);
        }
        if (above != by_address_.begin() && std::prev(above)->second == begin) {
            begin = std::prev(above)->first;
            remove(std::prev(above));
        }
        if (end == end_) {
            end_ = begin;
        } else {
            add(begin, end);
        }
    }

private:
    void add(int64_t begin, int64_t end) {
        by_address_.emplace(begin, end);
        by_size_.emplace(end - begin, begin);
    }

    void remove(std::map<int64_t, int64_t>::iterator gap) {
        by_size_.erase({gap->second - gap->first, gap->first});
        by_address_.erase(gap);
    }

    /// The gaps: from where each begins to where it ends, and as size and beginning.
    std::map<int64_t, int64_t> by_address_;
    std::set<std::pair<int64_t, int64_t>> by_size_;
    int64_t end_ = 0;
};

/// What malloc would do. It is the quickest, and often good enough.
Plan pack_in_order_of_birth(std::span<const Block> blocks) {
    Plan plan{std::vector<int64_t>(blocks.size())};
    BestFitHeap heap;
    const auto outlives = [&](int32_t a, int32_t b) { return blocks[a].last > blocks[b].last; };
    std::priority_queue<int32_t, std::vector<int32_t>, decltype(outlives)> alive(outlives);
    for (const int32_t index : order_by(blocks, [](const Block&a, const Block&b) { return a.first < b.first; })) {
        const Block& block = blocks[index];
        if (block.size == 0) continue;
        for (; !alive.empty() && blocks[alive.top()].last < block.first; alive.pop()) {
            heap.give_back(plan.offsets[alive.top()], plan.offsets[alive.top()] + blocks[alive.top()].size);
        }
        plan.offsets[index] = heap.take(block.size);
        alive.push(index);
        plan.size = std::max(plan.size, plan.offsets[index] + block.size);
    }
    return plan;
}

constexpr int32_t span_steps = 32;

/// `pack_largest_first` compares the blocks of each span in pairs, which is cubic when most of them live long.
bool has_few_neighbours(std::span<const Block> blocks) {
    constexpr double pairs_for_each_block = 4096;
    std::vector<int64_t> in_span(step_count(blocks) / span_steps + 2);
    for (const Block& block : blocks) {
        ++in_span[block.first / span_steps];
        --in_span[block.last / span_steps + 1];
    }
    std::partial_sum(in_span.begin(), in_span.end(), in_span.begin());
    const double pairs = std::inner_product(in_span.begin(), in_span.end(), in_span.begin(), 0.0) / 2;
    return pairs <= pairs_for_each_block * static_cast<double>(blocks.size());
}

/// Large blocks choose first and small ones fill the gaps.
Plan pack_largest_first(std::span<const Block> blocks) {
    // Placed blocks are listed under each span of steps that they touch, so neighbours are found without a scan.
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
                neighbours.push_back({plan.offsets[other_index], plan.offsets[other_index] + other.size});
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

void require_addressable(std::span<const Block> blocks) {
    int64_t room = int64_t{1} << 60;
    for (const Block& block : blocks) {
        require(block.size >= 0 && block.size <= room,
                "the graph's tensors are too large to address: together they may have 2^60 bytes");
        room -= block.size;
    }
}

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
    if (waste == 0 || (waste <= negligible && quick.size <= spare) || !has_few_neighbours(blocks)) return quick;
    Plan careful = pack_largest_first(blocks);
    return careful.size < quick.size ? careful : quick;
}

}  // namespace tenon::memplan
