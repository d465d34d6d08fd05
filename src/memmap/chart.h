#pragma once

#include <map>
#include <span>

#include "memmap/plan.h"

namespace tenon::memmap {

// The geometry and the colours that the picture and the page share.

/// A tensor's rectangle. Y points up.
struct Box {
    size_t tensor;
    double x0, x1, y0, y1;
};

/// Steps across and addresses up. A view's box is at its own step, and follows all the others.
std::vector<Box> boxes_by_address(const Plan& plan, const Buffer& buffer);

/// A column for each layer, as wide as its bytes and 1 high, so that a box's area is its size.
std::vector<Box> boxes_by_layer(const Plan& plan, const Buffer& buffer);

inline constexpr std::string_view palette[] = {"#6a9be3", "#f09a45", "#58b996", "#ab8be0", "#e6c447",
                                               "#7fd3e6", "#de85b2", "#9ab854", "#b08868", "#b4bcc8"};

struct LegendEntry {
    size_t colour;
    std::string_view family;
};

/// Gives the families of tensors that cover most of the picture a colour each, the same in every plan.
class Colours {
public:
    explicit Colours(std::span<const Plan> plans);

    /// An index into the palette. A view has its source's.
    size_t of(const Plan& plan, const Tensor& tensor) const;
    std::vector<LegendEntry> legend(const Plan& plan, const Buffer& buffer) const;

private:
    std::map<Role, std::vector<std::string_view>> families_;
};

}  // namespace tenon::memmap
