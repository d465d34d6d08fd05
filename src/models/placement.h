#pragma once

#include <ggml-cpp.h>

#include <string>
#include <vector>

namespace tenon::models {

/// Throws, listing the devices that are present.
ggml_backend_dev_t find_device(const std::string& name);

/// Starts the back end of the named device.
ggml_backend_ptr open_device(const std::string& name);

/// Whether a device has memory of its own, apart from the host's.
bool has_own_memory(ggml_backend_dev_t device);

/// Whether a device belongs to a rank of a job.
bool is_of_rank(ggml_backend_dev_t device);

/// Which of a model's layers go on which device.
struct Placement {
    static constexpr int64_t all_layers = INT32_MAX;

    std::string device = "CPU";
    /// How many of the last layers leave the CPU. As in llama.cpp, the output counts as one.
    int64_t layers = all_layers;

    struct Share {
        std::string device;
        float weight;
    };
    /// Empty if `device` takes those layers alone. Otherwise these share them, in order.
    std::vector<Share> shares = {};
    /// With `row` they share the rows of each matrix, and all else in those layers is on `device`. With `tensor` they
    /// share each layer's heads and columns, and the first stands for them all.
    enum class Split { layer, row, tensor } split = Split::layer;

    /// Layer `model_layers` is the output.
    ggml_backend_dev_t device_of(int64_t layer, int64_t model_layers) const;
    /// Those that may have a part, and then the CPU, which also takes the ops that they lack.
    std::vector<ggml_backend_dev_t> devices() const;
    bool has_ranks() const;
    /// The buffer type of matrices whose rows are shared, or null. Throws if the devices cannot share rows.
    ggml_backend_buffer_type_t row_split_type() const;
};

}  // namespace tenon::models
