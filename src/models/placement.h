#pragma once

#include <ggml-cpp.h>

#include <string>
#include <vector>

namespace tenon::models {

/// Throws, listing the devices that are present.
ggml_backend_dev_t find_device(const std::string& name);

/// Starts the back end of the named device.
ggml_backend_ptr open_device(const std::string& name);

/// Which of a model's layers go on which device.
struct Placement {
    static constexpr int64_t all_layers = INT32_MAX;

    std::string device = "CPU";
    /// How many of the last layers go on `device`; the rest stay on the CPU. As in llama.cpp, the output counts as one.
    int64_t layers = all_layers;

    /// Layer `model_layers` is the output.
    ggml_backend_dev_t device_of(int64_t layer, int64_t model_layers) const;
    /// The device if it has a layer, and then the CPU, which also takes the ops that the device lacks.
    std::vector<ggml_backend_dev_t> devices() const;
};

}  // namespace tenon::models
