#pragma once

#include <map>
#include <span>
#include <string>

#include "models/model_file.h"
#include "models/placement.h"

namespace tenon::models {

/// Whole numbers in these proportions that add up to `units`. `turn` moves the remainders to other owners.
std::vector<int64_t> apportion(int64_t units, std::span<const float> weights, int64_t turn);

/// How devices share a model's heads, feed-forward columns and caches, such that a layer needs two sums.
class TensorSplit {
public:
    /// Throws if a device cannot take part.
    TensorSplit(const ModelFile& file, const Placement& placement);
    TensorSplit(const TensorSplit&) = delete;
    TensorSplit& operator=(const TensorSplit&) = delete;

    /// It divides tensors by their names: those of the file, and those of Cache.
    ggml_backend_buffer_type_t buffer_type() const { return type_; }

private:
    /// How many of a block's heads, or columns, each device has.
    using Counts = std::vector<int64_t>;

    /// `width` is what one adds to a row of the matrix that ends the block, which cannot be cut inside a quantised
    /// block. Empty if it cannot be cut at all.
    Counts share_out(int64_t count, int64_t width, const std::string& last_matrix, int64_t turn) const;
    /// Along the axis, each of the counted things takes `length`, and all of them come `repeats` times.
    void add(const std::string& name, int axis, const Counts& counts, int64_t length, int64_t repeats = 1);
    void add_projection(const std::string& stem, const Counts& counts, int64_t length);
    void add_attention(const Hyperparameters& model, int64_t layer);
    void add_delta_net(const DeltaNet& net, int64_t layer);

    std::vector<float> weights_;
    /// Only while it is being made.
    std::map<std::string, const StoredTensor*> stored_;
    std::map<std::string, ggml_backend_meta_split_state> states_;
    ggml_backend_buffer_type_t type_;
};

}  // namespace tenon::models
