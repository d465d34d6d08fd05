#include "device/ownership.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::device {
namespace {

using Region = Ownership::Region;

Region shortest_region(const Runs& pattern, int64_t repeats) {
    const std::vector<Run>& all = pattern.list();
    Runs shortest;
    if (pattern.sole_owner() != nullptr) {
        shortest.add(pattern.sole_owner(), pattern.total() * repeats);
        return {shortest.total(), 1, shortest};
    }
    size_t count = 2;
    while (all.size() % count != 0 || !std::equal(all.begin() + count, all.end(), all.begin())) ++count;
    for (size_t index = 0; index < count; ++index) shortest.add(all[index].owner, all[index].length);
    return {shortest.total(), repeats * static_cast<int64_t>(all.size() / count), shortest};
}

/// The owner of a byte, and how many more it has from there on.
Run run_at(const Region& region, int64_t offset) {
    offset %= region.period;
    auto run = region.runs.list().begin();
    for (; offset >= run->length; ++run) offset -= run->length;
    return {run->owner, run->length - offset};
}

/// Follows a view along one axis, and checks that each owner's steps are all alike.
class Walk {
public:
    Walk(const ir::Layout& view, int axis) : view_(view), axis_(axis) { divided_.division.axis = axis; }

    /// `count` neighbouring indices, of which the first is at `local` in their owner's memory.
    bool add(const Device* owner, int64_t local, int64_t count) {
        divided_.division.runs.add(owner, count * unit());
        auto part = std::ranges::find(divided_.parts, owner, &LocalView::owner);
        if (part == divided_.parts.end()) {
            part = divided_.parts.insert(part, {owner, view_, local});
            part->layout.shape[axis_] = 0;
        }
        int64_t& stride = part->layout.strides[axis_];
        const int64_t before = part->layout.shape[axis_] / unit();
        if (before == 1 && axis_ != 0) stride = local - part->offset;
        part->layout.shape[axis_] += count * unit();
        return local == part->offset + before * stride && (count == 1 || stride == view_.strides[axis_]);
    }

    DividedView finish() && { return std::move(divided_); }

private:
    int64_t unit() const { return axis_ == 0 ? info(view_.type).block_elements : 1; }

    const ir::Layout& view_;
    int axis_;
    DividedView divided_;
};

// A stride that is a multiple of the period never changes the owner. Of the others only the largest may, so what the
// smaller ones span must have a single owner.
std::optional<DividedView> divide_within(const Region& region, const ir::Layout& view, int64_t offset) {
    ir::Shape steps = view.shape;
    steps[0] /= info(view.type).block_elements;
    const auto matters = [&](int axis) { return steps[axis] > 1 && view.strides[axis] % region.period != 0; };
    int walked = 0;
    for (int axis = 1; axis < ir::max_dims; ++axis) {
        if (matters(axis) && (!matters(walked) || view.strides[axis] > view.strides[walked])) walked = axis;
    }
    int64_t cell = info(view.type).block_bytes;
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        if (axis != walked && matters(axis)) cell += (steps[axis] - 1) * view.strides[axis];
    }

    Walk walk(view, walked);
    const int64_t stride = view.strides[walked];
    for (int64_t index = 0; index < steps[walked];) {
        const Run run = run_at(region, offset + index * stride);
        if (run.length < cell) return {};
        const int64_t left = steps[walked] - index;
        const int64_t count = matters(walked) ? std::min(left, (run.length - cell) / stride + 1) : left;
        if (!walk.add(run.owner, region.local_offset(run.owner, offset + index * stride), count)) return {};
        index += count;
    }

    DividedView divided = std::move(walk).finish();
    for (auto& [owner, layout, start] : divided.parts) {
        for (int axis = 0; axis < ir::max_dims; ++axis) {
            if (view.strides[axis] % region.period == 0)
                layout.strides[axis] = view.strides[axis] / region.period * region.runs.length_of(owner);
        }
        if (view.is_dense()) layout = ir::Layout::dense(layout);
    }
    return divided;
}

}  // namespace

void Runs::add(const Device* owner, int64_t length) {
    if (length == 0) return;
    if (list_.empty() || list_.back().owner != owner) list_.push_back({owner, 0});
    list_.back().length += length;
}

void Runs::add(const Runs& others) {
    for (const Run& run : others.list_) add(run.owner, run.length);
}

int64_t Runs::total() const {
    int64_t sum = 0;
    for (const Run& run : list_) sum += run.length;
    return sum;
}

int64_t Runs::length_of(const Device* owner) const {
    int64_t sum = 0;
    for (const Run& run : list_) sum += run.owner == owner ? run.length : 0;
    return sum;
}

bool Division::suits(Type type) const {
    return axis != 0 || std::ranges::all_of(
                            runs.list(), [&](const Run& run) { return run.length % info(type).block_elements == 0; });
}

const LocalView* DividedView::part_of(const Device* owner) const {
    const auto found = std::ranges::find(parts, owner, &LocalView::owner);
    return found != parts.end() ? &*found : nullptr;
}

int64_t Region::local_offset(const Device* owner, int64_t offset) const {
    int64_t local = offset / period * runs.length_of(owner);
    int64_t left = offset % period;
    for (const Run& run : runs.list()) {
        if (run.owner == owner) local += std::clamp<int64_t>(left, 0, run.length);
        left -= run.length;
    }
    return local;
}

Selection Region::selection_of(const Device* owner) const {
    Selection selection{period, repeats, {}};
    int64_t offset = 0;
    for (const Run& run : runs.list()) {
        if (run.owner == owner) selection.pieces.push_back({offset, run.length});
        offset += run.length;
    }
    return selection;
}

void Ownership::add(const ir::TensorType& tensor, const Division& division) {
    const int axis = division.axis;
    require(division.runs.total() == tensor.shape[axis], "the shares of {} along axis {} add up to {}", tensor, axis,
            division.runs.total());
    require(division.suits(tensor.type), "the shares of {} along axis 0 are not whole blocks", tensor);
    const ir::Layout layout = ir::Layout::dense(tensor);
    Runs bytes;
    for (const Run& run : division.runs.list())
        bytes.add(run.owner, axis == 0 ? row_bytes(tensor.type, run.length) : run.length * layout.strides[axis]);
    regions_.push_back(shortest_region(bytes, layout.extent() / bytes.total()));
}

int64_t Ownership::bytes_of(const Device* owner) const {
    int64_t sum = 0;
    for (const Region& region : regions_) sum += region.runs.length_of(owner) * region.repeats;
    return sum;
}

std::optional<DividedView> Ownership::divide(const ir::Layout& view, int64_t offset) const {
    auto region = regions_.begin();
    for (; region != regions_.end() && offset >= region->bytes(); ++region) offset -= region->bytes();
    if (region == regions_.end() || view.empty() || offset + view.extent() > region->bytes()) return {};
    std::optional<DividedView> divided = divide_within(*region, view, offset);
    for (auto earlier = regions_.begin(); divided && earlier != region; ++earlier) {
        for (LocalView& part : divided->parts) part.offset += earlier->local_offset(part.owner, earlier->bytes());
    }
    return divided;
}

}  // namespace tenon::device
