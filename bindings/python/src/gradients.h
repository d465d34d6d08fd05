#pragma once

#include "node.h"

namespace tenon::python {

/// Of the sum of `loss`, with respect to each placeholder. Null for one that the loss does not depend on.
std::vector<NodePointer> gradients(const NodePointer& loss, const std::vector<NodePointer>& parameters);

}  // namespace tenon::python
