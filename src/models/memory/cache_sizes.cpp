#include "models/memory/cache_sizes.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/checkpoint/metadata.h"

namespace tenon::models {
namespace {

/// Of a key that gives one number for all layers or one for each. `values` are those for when it is absent.
std::vector<double> by_layer(const gguf_context* gguf, const std::string& key, std::vector<double> values) {
    const int64_t id = gguf_find_key(gguf, key.c_str());
    if (id < 0 || gguf_get_kv_type(gguf, id) != GGUF_TYPE_ARRAY) {
        if (const std::optional<double> each = Metadata(gguf).number(key.c_str())) std::ranges::fill(values, *each);
        return values;
    }
    const gguf_type type = gguf_get_arr_type(gguf, id);
    require(type != GGUF_TYPE_STRING, "{} is not a list of numbers", key);
    for (size_t i = 0; i < std::min(gguf_get_arr_n(gguf, id), values.size()); ++i)
        values[i] =
            visit_scalar(type, gguf_get_arr_data(gguf, id), i, [](auto value) { return static_cast<double>(value); });
    return values;
}

}  // namespace

std::vector<LayerCache> cache_sizes(const Checkpoint& checkpoint, const SessionOptions& options) {
    const gguf_context* const gguf = checkpoint.metadata.get();
    const Metadata keys = Metadata::of_architecture(gguf);
    const int64_t layers = std::min(keys.count("block_count", 1), max_layers);
    const std::vector<double> heads =
        by_layer(gguf, keys.full_name("attention.head_count"), std::vector<double>(layers));
    const double usual_size = keys.number("embedding_length").value_or(0) * static_cast<double>(layers) /
                              std::max(std::reduce(heads.begin(), heads.end()), 1.0);
    const auto head_bytes = [&](const char* key, ggml_type type) {
        return keys.number(key).value_or(usual_size) * static_cast<double>(ggml_type_size(type)) /
               static_cast<double>(ggml_blck_size(type));
    };
    const double both =
        head_bytes("attention.key_length", options.key_type) + head_bytes("attention.value_length", options.value_type);
    std::vector<LayerCache> caches;
    for (const double count : by_layer(gguf, keys.full_name("attention.head_count_kv"), heads))
        caches.push_back({std::clamp<double>(count, 0, max_width), std::max(0.0, count * both)});
    return caches;
}

}  // namespace tenon::models
