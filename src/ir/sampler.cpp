#include "ir/sampler.h"

#include <algorithm>
#include <cmath>

namespace tenon::ir {
namespace {

/// Keys' cubic with a = -0.75, as PyTorch and OpenCV have it.
double cubic_weight(double distance) {
    constexpr double a = -0.75;
    if (distance <= 1) return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
    return a * (distance - 1) * (distance - 2) * (distance - 2);
}

}  // namespace

Sampler::Sampler(const Resize& op, int axis, int64_t input_length)
    : filter_(op.filter), length_(input_length), centre_(op.align_corners && axis < 2 ? 0 : 0.5) {
    const int64_t ends = centre_ == 0 && length_ > 1 && op.shape[axis] > 1 ? 1 : 0;
    zoom_ = static_cast<float>(op.shape[axis] - ends) / static_cast<float>(length_ - ends);
}

/// In single precision, because which side of a boundary a place falls on must be as in ggml.
int64_t Sampler::nearest(int64_t place) const {
    return clamped(static_cast<int64_t>(static_cast<float>(place) / zoom_));
}

std::vector<Sampler::Tap> Sampler::taps(int64_t place) const {
    if (filter_ == ResizeFilter::nearest) return {{nearest(place), 1}};
    if (filter_ == ResizeFilter::bilinear_antialiased) return widened_taps(place);
    const bool cubic = filter_ == ResizeFilter::bicubic;
    const double target = (static_cast<double>(place) + centre_) / zoom_ - centre_;
    const auto left = static_cast<int64_t>(std::floor(target));
    std::vector<Tap> result;
    for (int64_t source = cubic ? left - 1 : left; source < left + (cubic ? 3 : 2); ++source) {
        const double distance = std::abs(target - static_cast<double>(source));
        result.push_back({clamped(source), cubic ? cubic_weight(distance) : 1 - distance});
    }
    return result;
}

int64_t Sampler::clamped(int64_t source) const {
    return std::clamp<int64_t>(source, 0, length_ - 1);
}

/// A triangle as wide as the spacing of the output, cut off at the edges and scaled to sum to 1.
std::vector<Sampler::Tap> Sampler::widened_taps(int64_t place) const {
    const float reach = std::max(1 / zoom_, 1.0f);
    const float target = (static_cast<float>(place) + centre_) / zoom_;
    const int64_t limit = std::min(static_cast<int64_t>(target + reach + centre_), length_);
    std::vector<Tap> result;
    double total = 0;
    for (auto source = std::max<int64_t>(static_cast<int64_t>(target - reach + centre_), 0); source < limit; ++source) {
        const double weight = 1 - std::abs(static_cast<double>(source) + centre_ - target) / reach;
        if (weight <= 0) continue;
        result.push_back({source, weight});
        total += weight;
    }
    for (Tap& tap : result) tap.weight /= total;
    return result;
}

}  // namespace tenon::ir
