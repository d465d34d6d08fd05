#include "models/graph/kv_cache.h"

#include "base/arithmetic.h"
#include "base/format.h"
#include "models/library.h"

namespace tenon::models {

KvCache::KvCache(const Hyperparameters& model, int64_t positions, bool transposed_values, ggml_backend_t backend)
    : cells_(round_up(positions, step)),
      transposed_values_(transposed_values),
      context_(checked(ggml_init({2 * model.layers * ggml_tensor_overhead(), nullptr, true}))) {
    const auto create = [&](bool transposed, const std::string& name) {
        const int64_t channels = model.kv_size();
        ggml_tensor* tensor = transposed ? ggml_new_tensor_2d(context_.get(), GGML_TYPE_F16, cells_, channels)
                                         : ggml_new_tensor_2d(context_.get(), GGML_TYPE_F16, channels, cells_);
        return ggml_set_name(tensor, name.c_str());
    };
    for (int64_t layer = 0; layer < model.layers; ++layer) {
        keys_.push_back(create(false, tenon::format("keys.{}", layer)));
        values_.push_back(create(transposed_values, tenon::format("values.{}", layer)));
    }
    buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend));
    if (!buffer_) fail_in_library(tenon::format("a context of {} tokens does not fit; try a smaller one", positions));
}

int64_t KvCache::expose(int64_t positions) {
    const int64_t wanted = round_up(positions, step);
    if (wanted <= exposed_) return wanted;

    const auto clear = [&](ggml_tensor* tensor, size_t start, size_t cell_size) {
        ggml_backend_tensor_memset(tensor, 0, start + exposed_ * cell_size, (wanted - exposed_) * cell_size);
    };
    for (ggml_tensor* tensor : keys_) clear(tensor, 0, tensor->nb[1]);
    for (ggml_tensor* tensor : values_) {
        if (transposed_values_) {
            for (int64_t channel = 0; channel < tensor->ne[1]; ++channel)
                clear(tensor, channel * tensor->nb[1], tensor->nb[0]);
        } else {
            clear(tensor, 0, tensor->nb[1]);
        }
    }
    exposed_ = wanted;
    return wanted;
}

}  // namespace tenon::models
