#pragma once

#include <unordered_map>

#include "node.h"

// Copies of nodes' tensors, for whatever writes into tensors.
namespace tenon::python {

using Twins = std::unordered_map<const ggml_tensor*, ggml_tensor*>;

/// All that the outputs are made from, each after its sources.
std::vector<const ggml_tensor*> in_order(const std::vector<NodePointer>& outputs);

/// Makes the tensor refer to the twins of those that have one.
void redirect_sources(ggml_tensor& tensor, const Twins& twins);

ggml_tensor* add_twin(ggml_context* context, const ggml_tensor& original, Twins& twins);

}  // namespace tenon::python
