#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/worker.h"

namespace tenon::cpu {

/// Ranges of memory that are each read in order, side by side.
struct Streams {
    const std::byte* start = nullptr;
    /// Of each.
    int64_t bytes = 0;
    int count = 1;
    /// From one's start to the next one's.
    int64_t distance = 0;
};

/// Work made of independent items, which threads share in any way. How they do never changes the result.
class Phase {
public:
    /// What items cost, in bytes moved or the like. Below this, work is not worth handing to another thread.
    static constexpr int64_t least_shared_cost = 16 << 10;

    Phase(int64_t items, int64_t item_cost, int64_t workspace_bytes = 0)
        : items_(items), item_cost_(std::max<int64_t>(item_cost, 1)), workspace_bytes_(workspace_bytes) {}
    virtual ~Phase() = default;

    virtual void run(int64_t first, int64_t end, Worker& worker) const = 0;

    virtual int64_t items(int /*threads*/) const { return items_; }
    /// The memory that these items begin by reading, if that is much and is known before the phase starts.
    virtual Streams streams(int64_t /*first*/, int64_t /*end*/) const { return {}; }

    /// Gives a thread all the memory that it needs for any of the items.
    virtual void furnish(Worker& worker) const { worker.reserve(workspace_bytes_); }

    int64_t item_cost() const { return item_cost_; }
    /// The fewest items that a thread takes at once.
    int64_t grain() const { return std::max<int64_t>(least_shared_cost / item_cost_, 1); }
    /// Whether one thread does it all sooner than several could meet afterwards.
    bool is_light() const { return items_ <= 4 * least_shared_cost / item_cost_; }

private:
    int64_t items_;
    int64_t item_cost_;
    int64_t workspace_bytes_;
};

/// The phases of a step, each of which finishes before the next starts.
using Phases = std::vector<std::unique_ptr<Phase>>;

/// A phase that calls `body(item, worker)` for each item.
template <class Body>
std::unique_ptr<Phase> each_item(int64_t items, int64_t item_cost, int64_t workspace_bytes, Body body) {
    struct EachItem final : Phase {
        EachItem(int64_t count, int64_t cost, int64_t bytes, Body&& function)
            : Phase(count, cost, bytes), body(std::move(function)) {}
        void run(int64_t first, int64_t end, Worker& worker) const override {
            for (int64_t item = first; item < end; ++item) body(item, worker);
        }
        Body body;
    };
    return std::make_unique<EachItem>(items, item_cost, workspace_bytes, std::move(body));
}

}  // namespace tenon::cpu
