#pragma once

#include <cstdint>
#include <vector>

#include "device/view.h"

namespace tenon::device {

/// The memory that some work touches.
class Footprint {
public:
    void read(const View& view) { add(view, false); }
    void write(const View& view) { add(view, true); }
    void write_anything() { ranges_.push_back({0, UINTPTR_MAX, true}); }

    /// Whether one writes what the other reads or writes.
    bool conflicts_with(const Footprint& other) const;
    void merge(const Footprint& other) { ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end()); }
    void clear() { ranges_.clear(); }

private:
    struct Range {
        uintptr_t begin;
        uintptr_t end;
        bool written;
    };
    void add(const View& view, bool written);

    std::vector<Range> ranges_;
};

}  // namespace tenon::device
