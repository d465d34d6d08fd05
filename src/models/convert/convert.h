#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "models/hub/locate.h"
#include "models/hyperparameters.h"

namespace tenon::models {

struct ConvertOptions {
    /// A recipe's name, such as "q4_k_m". Empty keeps the model's own precision.
    std::string type;
    int threads = 0;  ///< 0 for all that are available
    /// Called with the bytes of tensor data written, and to be written.
    std::function<void(uint64_t done, uint64_t total)> progress;
    /// Whether only Tenon will read the file, so that it may use keys which llama.cpp passes over.
    bool for_cache = false;
    /// Polled between slabs of rows; true throws Cancelled.
    std::function<bool()> cancelled;
};

struct Converted {
    std::string type;  ///< empty if a GGUF file's types were kept
    uint64_t tensors = 0;
    uint64_t bytes = 0;
    /// Whether values that had been quantised were rounded again.
    bool requantised = false;
};

/// Writes a model as one GGUF file, which appears whole or not at all. Holds only a few megabytes of weights at once.
Converted convert(const LocatedModel& model, const std::string& output, const ConvertOptions& options = {});

/// Throws if llama.cpp would compute something else, because it reads neither a sliding window nor YaRN's betas in the
/// architectures that are converted.
void refuse_what_llama_cpp_ignores(const Hyperparameters& model, const std::string& path);

/// A GGUF file to run: the model itself if it is one, and otherwise its conversion, made once and cached.
/// Without a type, a hub model becomes Q8_0 and a local folder keeps its precision.
std::string runnable_gguf(const LocatedModel& model, ConvertOptions options = {});

}  // namespace tenon::models
