#pragma once

#include <string>
#include <vector>

#include "models/checkpoint/checkpoint.h"
#include "models/hyperparameters.h"
#include "models/tokenizer/tokenizer.h"

namespace tenon::models {

/// Starts the back end of the named device. Throws, listing the devices that are present.
ggml_backend_ptr open_device(const std::string& name);

/// A language model's weights and tokenizer. It does not change once loaded, so many sessions may share it.
class Model {
public:
    /// Opens a GGUF file; `runnable_gguf` gives one for any kind of model. A device that can read host memory uses
    /// the weights where they are mapped.
    explicit Model(const std::string& path, const std::string& device = "CPU");

    const Hyperparameters& hyperparameters() const { return hyperparameters_; }
    const Tokenizer& tokenizer() const { return tokenizer_; }
    const std::string& device() const { return device_; }
    const std::vector<std::string>& files() const { return checkpoint_.sources; }

    /// By its GGUF name. Null for an optional weight that this model lacks.
    ggml_tensor* weight(const std::string& name) const { return ggml_get_tensor(weights_.get(), name.c_str()); }

private:
    void wrap_weights(ggml_backend_dev_t device, const std::vector<ggml_tensor*>& tensors);
    void upload_weights(ggml_backend_dev_t device, const std::vector<ggml_tensor*>& tensors);

    std::string device_;
    Checkpoint checkpoint_;
    Hyperparameters hyperparameters_;
    Tokenizer tokenizer_;
    ggml_context_ptr weights_;
    std::vector<ggml_backend_buffer_ptr> buffers_;
};

}  // namespace tenon::models
