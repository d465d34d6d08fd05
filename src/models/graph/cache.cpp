#include "models/graph/cache.h"

#include "base/arithmetic.h"
#include "base/format.h"
#include "models/library.h"

namespace tenon::models {

Cache::Cache(const Weights& weights, const SessionOptions& options, bool with_spare_state)
    : cells_(cells_for(options.context)),
      transposed_values_(!options.flash_attention),
      layers_(weights.hyperparameters().layers) {
    const Hyperparameters& model = weights.hyperparameters();
    const int64_t channels = model.kv_size();
    for (ggml_backend_dev_t device : weights.placement().devices()) {
        TensorGroup& kv = kv_groups_.emplace_back(device, 2 * model.layers, weights.tensor_split_type(device));
        TensorGroup& states = state_groups_.emplace_back(device, 2 * model.layers, weights.tensor_split_type(device));
        TensorGroup& spares = spare_groups_.emplace_back(device, 2 * model.layers);
        for (int64_t index = 0; index < model.layers; ++index) {
            if (weights.placement().device_of(index, model.layers) != device) continue;
            const auto create = [&](TensorGroup& group, const char* name, ggml_type type, int64_t length,
                                    int64_t rows) {
                return ggml_set_name(ggml_new_tensor_2d(group.context(), type, length, rows),
                                     tenon::format("{}.{}", name, index).c_str());
            };
            Layer& layer = layers_[index];
            if (model.is_recurrent(index)) {
                const DeltaNet& net = model.delta_net;
                layer.past_inputs = create(states, "past_inputs", GGML_TYPE_F32, net.taps - 1, net.channels());
                layer.state = create(states, "state", GGML_TYPE_F32, net.state_size(), 1);
                for (ggml_tensor* state : {layer.past_inputs, layer.state}) {
                    if (with_spare_state) spares_.emplace_back(state, ggml_dup_tensor(spares.context(), state));
                }
                continue;
            }
            layer.keys = create(kv, "keys", options.key_type, channels, cells_);
            layer.values = transposed_values_ ? create(kv, "values", options.value_type, cells_, channels)
                                              : create(kv, "values", options.value_type, channels, cells_);
        }
        checked(states.allocate(weights.backing()) && spares.allocate(weights.backing()),
                "the recurrent state does not fit");
        if (!kv.allocate(weights.backing())) {
            fail_in_library(tenon::format("a context of {} tokens does not fit; try a smaller one", options.context));
        }
        if (weights.backing() == Backing::real && kv.buffer() != nullptr && has_own_memory(device)) {
            ggml_backend_buffer_clear(kv.buffer(), 0);
        }
    }
}

int64_t Cache::cells_for(int64_t positions) {
    return round_up(positions, step);
}

void Cache::expose(int64_t cells) {
    if (cells <= exposed_) return;
    const auto clear = [&](ggml_tensor* tensor, size_t start, size_t cell_size) {
        ggml_backend_tensor_memset(tensor, 0, start + exposed_ * cell_size, (cells - exposed_) * cell_size);
    };
    for (const Layer& layer : layers_) {
        // A GPU's memory is taken whether it is touched or not, and was cleared in one go.
        if (layer.keys == nullptr || !ggml_backend_buffer_is_host(layer.keys->buffer)) continue;
        clear(layer.keys, 0, layer.keys->nb[1]);
        if (transposed_values_) {
            for (int64_t channel = 0; channel < layer.values->ne[1]; ++channel)
                clear(layer.values, channel * layer.values->nb[1], layer.values->nb[0]);
        } else {
            clear(layer.values, 0, layer.values->nb[1]);
        }
    }
    exposed_ = cells;
}

void Cache::set_state_aside() {
    for (const auto& [state, spare] : spares_) ggml_backend_tensor_copy(state, spare);
}

void Cache::restore_state() {
    for (const auto& [state, spare] : spares_) ggml_backend_tensor_copy(spare, state);
}

void Cache::clear_state() {
    for (const TensorGroup& group : state_groups_) {
        if (group.buffer() != nullptr) ggml_backend_buffer_clear(group.buffer(), 0);
    }
}

}  // namespace tenon::models
