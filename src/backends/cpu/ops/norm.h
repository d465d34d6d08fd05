#pragma once

#include "backends/cpu/ops/ops.h"
#include "ir/fusion.h"

namespace tenon::cpu {

bool accepts_norm(const StepLayout& step, const ir::ScaledNorm& norm);
/// Of an RmsNorm or an L2Norm.
Normalization plain_norm(const ir::Operation& norm);
Normalization bind_norm(const BoundStep& step, const ir::ScaledNorm& norm);

}  // namespace tenon::cpu
