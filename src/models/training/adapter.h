#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "models/weights.h"

namespace tenon::models {

struct AdapterOptions {
    int64_t rank = 8;
    /// The change to a matrix is multiplied by alpha / rank.
    float alpha = 16;
};

/// LoRA (arXiv:2106.09685): for each matrix of the layers, two thin ones whose product is added to it. With them are
/// the moments that AdamW keeps. It is real if the weights are.
class Adapter {
public:
    struct Parameter {
        ggml_tensor* values;
        ggml_tensor* first_moment;
        ggml_tensor* second_moment;
    };

    Adapter(const Weights& weights, const AdapterOptions& options);

    const std::vector<Parameter>& parameters() const { return parameters_; }
    uint64_t bytes() const;
    uint64_t moment_bytes() const;

    /// What is added to the product of the named matrix with `x`.
    ggml_tensor* change(ggml_context* context, const std::string& matrix, ggml_tensor* x) const;

    /// As PEFT starts: the first factors are random, and the second zero, so that nothing is changed yet.
    void initialise(uint64_t seed);
    bool is_finite() const;

    /// Writes the GGUF file that llama.cpp's --lora loads, and commits it. A checkpoint has `progress`, whose keys are
    /// added, and the moments too.
    void write(AtomicFile& file, const gguf_context* progress = nullptr) const;
    /// Takes the values and the moments of a checkpoint.
    void read(const Checkpoint& stored);

private:
    std::vector<ggml_tensor*> tensors(bool with_moments) const;

    const char* architecture_;
    AdapterOptions options_;
    TensorGroup values_;
    TensorGroup moments_;
    /// In pairs.
    std::vector<Parameter> parameters_;
    std::map<std::string, size_t> first_factors_;
};

}  // namespace tenon::models
