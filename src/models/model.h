#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/model_file.h"
#include "models/weights.h"

namespace tenon::models {

/// A language model's weights and tokenizer. It does not change once loaded, so many sessions may share it.
class Model {
public:
    /// Opens a GGUF file; `runnable_gguf` gives one for any kind of model. A device that can read host memory uses
    /// the weights where they are mapped.
    explicit Model(const std::string& path, const std::string& device = "CPU");
    /// For a caller that has looked at the header first, and perhaps built its tokenizer.
    Model(ModelFile file, const Placement& placement, std::optional<Tokenizer> tokenizer = {},
          const UploadProgress& progress = nullptr);

    const Hyperparameters& hyperparameters() const { return weights_.hyperparameters(); }
    const ModelFile& file() const { return file_; }
    const Tokenizer& tokenizer() const { return tokenizer_; }
    const Weights& weights() const { return weights_; }
    const std::string& device() const { return weights_.placement().device; }
    const std::vector<std::string>& files() const { return file_.checkpoint.sources; }

    /// By its GGUF name. Null for an optional weight that this model lacks.
    ggml_tensor* weight(const std::string& name) const { return weights_.find(name); }

private:
    ModelFile file_;
    Tokenizer tokenizer_;
    Weights weights_;
};

}  // namespace tenon::models
