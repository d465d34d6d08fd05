#include "device/footprint.h"

#include <algorithm>

namespace tenon::device {

void Footprint::add(const View& view, bool written) {
    if (!view || view.empty()) return;
    const auto begin = reinterpret_cast<uintptr_t>(view.data);
    ranges_.push_back({begin, begin + view.extent(), written});
}

bool Footprint::conflicts_with(const Footprint& other) const {
    return std::ranges::any_of(ranges_, [&](const Range& a) {
        return std::ranges::any_of(other.ranges_, [&](const Range& b) {
            return (a.written || b.written) && a.begin < b.end && b.begin < a.end;
        });
    });
}

}  // namespace tenon::device
