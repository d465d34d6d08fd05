#include "memmap/usage.h"

#include <algorithm>

namespace tenon::memmap {
namespace {

/// The size of the union of a changing set of ranges, as a segment tree over their edges.
class Coverage {
public:
    explicit Coverage(std::vector<uint64_t> edges) : edges_(std::move(edges)), nodes_(4 * edges_.size()) {
        std::ranges::sort(edges_);
    }

    /// `change` is 1 to add a range, and -1 to remove one that was added.
    void update(Range range, int change) { update(range, change, 1, 0, edges_.size() - 1); }
    uint64_t bytes() const { return nodes_[1].covered; }

private:
    struct Node {
        int ranges = 0;  ///< those that cover this node and not its parent
        uint64_t covered = 0;
    };

    void update(Range range, int change, size_t index, size_t low, size_t high) {
        if (range.end <= edges_[low] || edges_[high] <= range.begin) return;
        Node& node = nodes_[index];
        if (range.begin <= edges_[low] && edges_[high] <= range.end) {
            node.ranges += change;
        } else {
            update(range, change, 2 * index, low, (low + high) / 2);
            update(range, change, 2 * index + 1, (low + high) / 2, high);
        }
        const uint64_t below = high - low > 1 ? nodes_[2 * index].covered + nodes_[2 * index + 1].covered : 0;
        node.covered = node.ranges > 0 ? edges_[high] - edges_[low] : below;
    }

    std::vector<uint64_t> edges_;
    std::vector<Node> nodes_;
};

std::vector<Level> live_curve(const Plan& plan, const Buffer& buffer) {
    struct Event {
        uint64_t step;
        Range bytes;
        int change;
    };
    std::vector<Event> events;
    std::vector<uint64_t> edges;
    for (const size_t index : buffer.tensors) {
        const Tensor& tensor = plan.tensors[index];
        const Range lifetime = plan.lifetime(tensor);
        events.push_back({lifetime.begin, tensor.bytes, 1});
        events.push_back({lifetime.end, tensor.bytes, -1});
        edges.push_back(tensor.bytes.begin);
        edges.push_back(tensor.bytes.end);
    }
    std::ranges::sort(events, {}, &Event::step);

    Coverage coverage(std::move(edges));
    std::vector<Level> curve = {{0, 0}};
    for (const Event& event : events) {
        coverage.update(event.bytes, event.change);
        if (curve.back().step == event.step) curve.pop_back();
        curve.push_back({event.step, coverage.bytes()});
    }
    return curve;
}

}  // namespace

Usage measure_usage(const Plan& plan, const Buffer& buffer) {
    Usage usage;
    usage.curve = live_curve(plan, buffer);
    usage.peak = *std::ranges::max_element(usage.curve, {}, &Level::bytes);
    for (const size_t index : buffer.tensors) {
        const Tensor& tensor = plan.tensors[index];
        usage.extent = std::max(usage.extent, tensor.bytes.end);
        if (plan.lifetime(tensor).contains(usage.peak.step) && tensor.bytes.size() > 0) usage.at_peak.push_back(index);
    }

    std::ranges::sort(usage.at_peak, {}, [&](size_t index) { return plan.tensors[index].bytes.begin; });
    uint64_t reached = 0;
    for (const size_t index : usage.at_peak) {
        const Range bytes = plan.tensors[index].bytes;
        if (reached < bytes.begin) usage.gaps.push_back({reached, bytes.begin});
        reached = std::max(reached, bytes.end);
    }
    if (reached < usage.extent) usage.gaps.push_back({reached, usage.extent});

    std::ranges::sort(usage.at_peak, {},
                      [&](size_t index) { return std::pair(~plan.tensors[index].bytes.size(), index); });
    return usage;
}

}  // namespace tenon::memmap
