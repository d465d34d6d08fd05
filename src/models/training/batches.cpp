#include "models/training/batches.h"

#include <algorithm>

namespace tenon::models {

Batches::Batches(std::span<const Example> examples, int64_t tokens, int64_t gap, std::optional<uint64_t> seed)
    : tokens_(tokens), gap_(gap) {
    for (const Example& example : examples) order_.push_back(&example);
    if (seed) random_.emplace(*seed);
}

Batch Batches::next() {
    if (position_ == 0 && random_) std::ranges::shuffle(order_, *random_);
    Batch batch;
    for (int64_t used = 0; position_ < order_.size() && used + order_[position_]->length() <= tokens_; ++position_) {
        batch.push_back(order_[position_]);
        used += batch.back()->length() + gap_;
    }
    if (position_ == order_.size()) {
        position_ = 0;
        ++epochs_done_;
    }
    return batch;
}

}  // namespace tenon::models
