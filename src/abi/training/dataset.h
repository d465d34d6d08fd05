#pragma once

#include <random>
#include <vector>

#include "ggml-cpp.h"

/// Points and their labels in host memory. Shuffling changes only the order in which batches take the shards.
struct ggml_opt_dataset {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    ggml_tensor* data = nullptr;
    /// May be null.
    ggml_tensor* labels = nullptr;
    int64_t shard_points = 1;
    std::vector<int64_t> order;

    int64_t points() const { return data->ne[1]; }
    /// All of them if `count` is negative.
    void shuffle(std::mt19937& random, int64_t count);
    void load_batch(ggml_tensor& data_batch, ggml_tensor* labels_batch, int64_t batch) const;
};
