#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "models/memory/tensor_group.h"
#include "models/model_file.h"
#include "models/placement.h"
#include "models/tensor_split.h"

namespace tenon::models {

/// Is told how many of the bytes that devices take a copy of have been sent.
using UploadProgress = std::function<void(uint64_t done, uint64_t total)>;

/// A model's tensors, each on the device of its layer.
class Weights {
public:
    /// For real weights the file's data must be mapped, and stay so.
    Weights(const ModelFile& file, Placement placement, Backing backing, const UploadProgress& progress = nullptr);

    const Hyperparameters& hyperparameters() const { return hyperparameters_; }
    const Placement& placement() const { return placement_; }
    Backing backing() const { return backing_; }
    uint64_t bytes(ggml_backend_dev_t device) const { return bytes_on(device, groups_); }

    /// The buffer type of the weights and caches that go on this device if it stands for several, or else null.
    ggml_backend_buffer_type_t tensor_split_type(ggml_backend_dev_t device) const;

    /// By its GGUF name. Null for an optional weight that this model lacks.
    ggml_tensor* find(const std::string& name) const;
    /// The token embedding, in a model that has no other.
    ggml_tensor* output_matrix() const;

private:
    void add_group(ggml_backend_dev_t device, const std::vector<const StoredTensor*>& members,
                   ggml_backend_buffer_type_t split_type = nullptr);
    void upload(const std::vector<const StoredTensor*>& tensors, const UploadProgress& progress) const;

    Hyperparameters hyperparameters_;
    Placement placement_;
    Backing backing_;
    std::unique_ptr<TensorSplit> tensor_split_;
    std::vector<TensorGroup> groups_;
    std::unordered_map<std::string, ggml_tensor*> tensors_;
};

}  // namespace tenon::models
