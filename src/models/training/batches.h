#pragma once

#include <optional>
#include <random>
#include <span>

#include "models/training/examples.h"

namespace tenon::models {

/// The examples of one step.
using Batch = std::vector<const Example*>;

/// Goes through examples again and again, filling each batch with as many as fit end to end.
class Batches {
public:
    /// `gap` tokens lie between two examples. Without a seed they keep their order.
    Batches(std::span<const Example> examples, int64_t tokens, int64_t gap, std::optional<uint64_t> seed);

    Batch next();
    /// How many times all the examples have been given.
    int64_t epochs_done() const { return epochs_done_; }

private:
    Batch order_;
    int64_t tokens_;
    int64_t gap_;
    std::optional<std::mt19937_64> random_;
    size_t position_ = 0;
    int64_t epochs_done_ = 0;
};

}  // namespace tenon::models
