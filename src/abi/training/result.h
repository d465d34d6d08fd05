#pragma once

#include <cstdint>
#include <optional>
#include <vector>

/// What the batches so far have given.
struct ggml_opt_result {
    struct Estimate {
        double value;
        /// The standard error, or NaN.
        double uncertainty;
    };

    int64_t points = 0;
    /// One for each batch.
    std::vector<double> losses;
    /// Whether the loss of all the batches is their mean, and not their sum.
    bool averages = true;
    std::vector<int32_t> predictions;
    /// Empty unless the outputs are logits.
    std::optional<int64_t> correct = 0;

    Estimate loss() const;
    Estimate accuracy() const;
};
