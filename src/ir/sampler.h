#pragma once

#include <vector>

#include "ir/ops/image.h"

namespace tenon::ir {

/// The definition of Resize: which elements along one axis of the input make up a place of the output.
class Sampler {
public:
    struct Tap {
        int64_t source;
        double weight;
    };

    Sampler(const Resize& op, int axis, int64_t input_length);

    int64_t nearest(int64_t place) const;
    std::vector<Tap> taps(int64_t place) const;

private:
    int64_t clamped(int64_t source) const;
    std::vector<Tap> widened_taps(int64_t place) const;

    ResizeFilter filter_;
    int64_t length_;
    /// Where a pixel's centre is, from its index.
    float centre_;
    float zoom_;
};

}  // namespace tenon::ir
