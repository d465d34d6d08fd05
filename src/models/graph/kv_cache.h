#pragma once

#include <ggml-cpp.h>

#include <vector>

#include "models/hyperparameters.h"

namespace tenon::models {

/// Each layer's keys and values as F16, with the token at position p in cell p.
class KvCache {
public:
    /// Attention reads whole steps of cells, so that the graph changes only once in this many tokens.
    static constexpr int64_t step = 256;

    /// `transposed_values` stores a row for each channel, which is how attention without the fused op reads them.
    KvCache(const Hyperparameters& model, int64_t positions, bool transposed_values, ggml_backend_t backend);

    int64_t cells() const { return cells_; }
    bool transposed_values() const { return transposed_values_; }
    ggml_tensor* keys(int64_t layer) const { return keys_[layer]; }
    ggml_tensor* values(int64_t layer) const { return values_[layer]; }

    /// Returns how many cells attention reads when `positions` are in use, and zeroes those that it has not read
    /// before: a masked NaN would still spread. Cells beyond stay untouched, and so take no host memory.
    int64_t expose(int64_t positions);

private:
    int64_t cells_;
    int64_t exposed_ = 0;
    bool transposed_values_;
    ggml_context_ptr context_;
    ggml_backend_buffer_ptr buffer_;
    std::vector<ggml_tensor*> keys_;
    std::vector<ggml_tensor*> values_;
};

}  // namespace tenon::models
