#pragma once

#include <functional>
#include <vector>

#include "support/trial.h"

namespace tenon::testing::cases {

/// Each builds a trial whose inputs and exact results are floats, but where careless arithmetic overflows, vanishes or
/// cancels on the way.
using Builders = std::vector<std::function<void(Trial&)>>;

Builders extreme_norms();
/// An RMS norm and its products, which devices fuse.
Builders extreme_projections();
Builders extreme_sums();
/// Softmax, and attention as one op and as products, with masks, scores and values at the ends of their types.
Builders extreme_attention();

}  // namespace tenon::testing::cases
