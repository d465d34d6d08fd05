#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "abi/compute/tensor_index.h"

namespace tenon::abi {

/// A copy of all that lowering read from a graph. Clients edit tensors directly and build new graphs at the
/// addresses of old ones, so only the contents can tell whether a graph need not be lowered again.
class Snapshot {
public:
    Snapshot() = default;
    Snapshot(const ggml_cgraph& graph, const TensorIndex& tensors);

    bool matches(const ggml_cgraph& graph) const;

private:
    struct Entry {
        const ggml_tensor* tensor;
        /// Every field before the name.
        std::array<std::byte, offsetof(ggml_tensor, name)> fields;
    };

    std::vector<const ggml_tensor*> nodes_;
    /// Each comes after one that refers to it, or is a node, so none is read unless it is still in the graph.
    std::vector<Entry> entries_;
};

}  // namespace tenon::abi
