#pragma once

#include <vector>

#include "models/session_options.h"
#include "models/weights.h"

namespace tenon::models {

/// What each layer remembers of the tokens so far, on that layer's device.
class Cache {
public:
    /// Attention reads whole steps of cells, so that the graph changes only once in this many tokens.
    static constexpr int64_t step = 256;

    struct Layer {
        // Of attention, with the token at position p in cell p.
        ggml_tensor* keys = nullptr;
        ggml_tensor* values = nullptr;
        // Of a recurrent layer, as F32. Each graph reads them and writes them back.
        ggml_tensor* past_inputs = nullptr;  ///< for each channel, the convolution's last inputs
        ggml_tensor* state = nullptr;        ///< the delta rule's matrix for each head
    };

    /// It is real if the weights are. The options must be resolved.
    Cache(const Weights& weights, const SessionOptions& options, bool with_spare_state);

    /// How many cells attention reads when `positions` are in use.
    static int64_t cells_for(int64_t positions);

    int64_t cells() const { return cells_; }
    /// Whether the values have a row for each channel, which is how attention without the fused op reads them.
    bool transposed_values() const { return transposed_values_; }
    const Layer& layer(int64_t index) const { return layers_[index]; }
    uint64_t kv_bytes(ggml_backend_dev_t device) const { return bytes_on(device, kv_groups_); }
    uint64_t state_bytes(ggml_backend_dev_t device) const {
        return bytes_on(device, state_groups_) + bytes_on(device, spare_groups_);
    }

    /// Zeroes those of the first `cells` that attention has not read before: a masked NaN would still spread. Cells
    /// beyond stay untouched, and so take no host memory.
    void expose(int64_t cells);

    /// Gives the recurrent layers the state that precedes a text.
    void clear_state();
    /// Copy that state to the spare one, and back.
    void set_state_aside();
    void restore_state();

private:
    int64_t cells_;
    int64_t exposed_ = 0;
    bool transposed_values_;
    std::vector<Layer> layers_;
    std::vector<TensorGroup> kv_groups_;
    std::vector<TensorGroup> state_groups_;
    std::vector<TensorGroup> spare_groups_;
    /// Each tensor of the recurrent state, and its spare.
    std::vector<std::pair<ggml_tensor*, ggml_tensor*>> spares_;
};

}  // namespace tenon::models
