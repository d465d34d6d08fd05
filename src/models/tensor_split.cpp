#include "models/tensor_split.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "models/architecture.h"
#include "models/library.h"

namespace tenon::models {
namespace {

/// So that kernels' tiles are whole.
constexpr int64_t least_rows = 32;
constexpr int64_t most_segments = 16;

}  // namespace

std::vector<int64_t> apportion(int64_t units, std::span<const float> weights, int64_t turn) {
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<int64_t> counts(weights.size());
    double sum = 0;
    int64_t given = 0;
    for (size_t step = 0; step < weights.size(); ++step) {
        const size_t owner = (step + turn) % weights.size();
        sum += weights[owner];
        counts[owner] = std::llround(static_cast<double>(units) * sum / total) - given;
        given += counts[owner];
    }
    return counts;
}

TensorSplit::TensorSplit(const ModelFile& file, const Placement& placement) {
    require(placement.shares.size() <= GGML_BACKEND_META_MAX_DEVICES,
            "at most {} devices can split by tensor, not {}; split by layer", GGML_BACKEND_META_MAX_DEVICES,
            placement.shares.size());
    std::vector<ggml_backend_dev_t> devices;
    for (const auto& [name, weight] : placement.shares) {
        require(has_own_memory(devices.emplace_back(find_device(name))),
                "{} works in this process's memory, and cannot split by tensor; split by layer", name);
        weights_.push_back(weight);
    }
    for (const StoredTensor& tensor : file.checkpoint.tensors) stored_[tensor.name] = &tensor;

    const Hyperparameters& model = file.hyperparameters;
    for (int64_t layer = 0; layer < model.layers; ++layer) {
        model.is_recurrent(layer) ? add_delta_net(model.delta_net, layer) : add_attention(model, layer);
        const std::string prefix = layer_prefix(layer);
        const Counts columns = share_out(model.feed_forward, 1, prefix + "ffn_down.weight", layer);
        add_projection(prefix + "ffn_gate", columns, 1);
        add_projection(prefix + "ffn_up", columns, 1);
        add(prefix + "ffn_down.weight", 0, columns, 1);
    }
    add_projection("output", share_out(model.vocabulary, 1, "", 0), 1);
    stored_.clear();

    const ggml_backend_meta_get_split_state_t find_state = [](const ggml_tensor* tensor, void* split) {
        const auto& states = static_cast<const TensorSplit*>(split)->states_;
        const auto found = states.find(ggml_get_name(tensor));
        return found != states.end() ? found->second
                                     : ggml_backend_meta_split_state{GGML_BACKEND_SPLIT_AXIS_MIRRORED, {}, 1};
    };
    type_ = ggml_backend_dev_buffer_type(
        checked(ggml_backend_meta_device(devices.data(), devices.size(), find_state, this)));
}

TensorSplit::Counts TensorSplit::share_out(int64_t count, int64_t width, const std::string& last_matrix,
                                           int64_t turn) const {
    const int64_t block = last_matrix.empty() ? 1 : ggml_blck_size(stored_.at(last_matrix)->type);
    if (count * width % block != 0) return {};
    const int64_t granule = std::lcm(width, std::lcm(block, least_rows)) / width;
    Counts counts = apportion(count / granule, weights_, turn);
    for (int64_t& own : counts) own *= granule;
    // What is left over must come last, or the pieces after it would not begin on a block.
    counts.back() += count % granule;
    return counts;
}

void TensorSplit::add(const std::string& name, int axis, const Counts& counts, int64_t length, int64_t repeats) {
    if (counts.empty()) return;
    ggml_backend_meta_split_state& state = states_[name];
    state.axis = static_cast<ggml_backend_meta_split_axis>(axis);
    state.n_segments = repeats;
    for (size_t i = 0; i < repeats * counts.size(); ++i) state.ne[i] = counts[i % counts.size()] * length;
}

void TensorSplit::add_projection(const std::string& stem, const Counts& counts, int64_t length) {
    add(stem + ".weight", 1, counts, length);
    add(stem + ".bias", 0, counts, length);
}

void TensorSplit::add_attention(const Hyperparameters& model, int64_t layer) {
    const std::string prefix = layer_prefix(layer);
    const int64_t group = model.query_size() / model.kv_heads;
    const Counts heads = share_out(model.kv_heads, group, prefix + "attn_output.weight", layer);
    // Each query may have a gate beside it.
    add_projection(prefix + "attn_q", heads, stored_.at(prefix + "attn_q.weight")->shape.extents[1] / model.kv_heads);
    add_projection(prefix + "attn_k", heads, model.head_size);
    add_projection(prefix + "attn_v", heads, model.head_size);
    add(prefix + "attn_output.weight", 0, heads, group);
    for (const char* cache : {"keys", "values"}) add(tenon::format("{}.{}", cache, layer), 0, heads, model.head_size);
}

// The value heads repeat the key heads as a whole.
void TensorSplit::add_delta_net(const DeltaNet& net, int64_t layer) {
    const std::string prefix = layer_prefix(layer);
    const int64_t repeats = net.value_heads / net.key_heads;
    if (2 + repeats > most_segments) return;
    const Counts heads = share_out(net.key_heads, net.head_size, prefix + "ssm_out.weight", layer);
    for (const std::string& name :
         {prefix + "attn_qkv.weight", prefix + "ssm_conv1d.weight", tenon::format("past_inputs.{}", layer)})
        add(name, 1, heads, net.head_size, 2 + repeats);
    add(prefix + "attn_gate.weight", 1, heads, net.head_size, repeats);
    for (const char* name : {"ssm_alpha.weight", "ssm_beta.weight"}) add(prefix + name, 1, heads, 1, repeats);
    for (const char* name : {"ssm_dt.bias", "ssm_a"}) add(prefix + name, 0, heads, 1, repeats);
    add(prefix + "ssm_out.weight", 0, heads, net.head_size, repeats);
    add(tenon::format("state.{}", layer), 0, heads, net.head_size * net.head_size, repeats);
}

}  // namespace tenon::models
