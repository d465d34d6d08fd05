#include "models/sampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace tenon::models {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr size_t block = 32;

constexpr auto likelier = [](const auto& a, const auto& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

/// Almost every block of a vocabulary fails this test, so it sets the speed of sampling.
bool any_above(const float* logits, float floor) {
    using Floats = float __attribute__((vector_size(16)));
    using Flags = int32_t __attribute__((vector_size(16)));
    Flags above = {};
#pragma GCC unroll 8
    for (size_t i = 0; i < block; i += 4) {
        Floats values;
        std::memcpy(&values, logits + i, sizeof values);
        above |= values > floor;
    }
    uint64_t halves[2];
    std::memcpy(halves, &above, sizeof halves);
    return (halves[0] | halves[1]) != 0;
}

}  // namespace

Sampler::Sampler(SamplerOptions options) : options_(std::move(options)), random_state_(options_.seed) {
    require(options_.top_k >= 0, "top-k is {}, and cannot be negative", options_.top_k);
    require(options_.top_p >= 0 && options_.top_p <= 1, "top-p is {}, and must be from 0 to 1", options_.top_p);
    require(options_.min_p >= 0 && options_.min_p <= 1, "min-p is {}, and must be from 0 to 1", options_.min_p);
    require(options_.temperature >= 0, "the temperature is {}, and cannot be negative", options_.temperature);
    std::ranges::sort(options_.banned);
}

Token Sampler::sample(std::span<const float> logits) {
    const bool greedy = options_.temperature == 0;
    collect(logits, greedy ? 1 : std::clamp<size_t>(options_.top_k, 1, logits.size() + 1), -infinity);
    require(!candidates_.empty() && candidates_[0].logit < infinity,
            "the model's logits are not finite numbers; its weights may be damaged");
    if (greedy) return candidates_[0].token;

    const float best = candidates_[0].logit;
    if (options_.top_k == 0) {
        // Top-p needs the whole distribution. Min-p alone can pass over most of it, here with a margin for rounding.
        collect(logits, 0,
                options_.top_p < 1 ? -infinity : best + std::log(options_.min_p) - 1 - std::abs(best) / 1024);
    }
    filter(best);

    double total = 0;
    for (Candidate& candidate : candidates_) {
        candidate.weight = std::exp((candidate.logit - best) / options_.temperature);
        total += candidate.weight;
    }
    const double target = next_uniform() * total;
    double sum = 0;
    for (const Candidate& candidate : candidates_) {
        sum += candidate.weight;
        if (sum > target) return candidate.token;
    }
    return candidates_[0].token;
}

/// Takes the `most` likeliest tokens above `floor`, best first; or with 0, all of them, unsorted.
void Sampler::collect(std::span<const float> logits, size_t most, float floor) {
    candidates_.clear();
    for (size_t start = 0; start < logits.size(); start += block) {
        const size_t end = std::min(start + block, logits.size());
        if (end - start == block && !any_above(&logits[start], floor)) continue;
        for (size_t i = start; i < end; ++i) {
            const auto token = static_cast<Token>(i);
            if (logits[i] > floor && !std::ranges::binary_search(options_.banned, token)) {
                candidates_.push_back({logits[i], token, 0});
            }
        }
        if (most != 0 && candidates_.size() >= 2 * most) {
            keep_best(most);
            floor = candidates_.back().logit;
        }
    }
    if (most == 0) return;
    keep_best(most);
    std::ranges::sort(candidates_, likelier);
}

/// Leaves the least likely of those that it keeps last.
void Sampler::keep_best(size_t count) {
    if (candidates_.size() <= count) return;
    std::ranges::nth_element(candidates_, candidates_.begin() + static_cast<std::ptrdiff_t>(count) - 1, likelier);
    candidates_.resize(count);
}

void Sampler::filter(float best) {
    double total = 0;
    for (Candidate& candidate : candidates_) {
        candidate.weight = std::exp(candidate.logit - best);
        total += candidate.weight;
    }
    // Tokens this unlikely cannot add up to what top-p leaves out, so they go before the sort.
    const double negligible = (1.0 - options_.top_p) * total / static_cast<double>(candidates_.size());
    const double least = std::max<double>(options_.min_p, std::min(negligible, 1.0));
    std::erase_if(candidates_, [least](const Candidate& candidate) { return candidate.weight < least; });
    if (options_.top_p == 1) return;

    std::ranges::sort(candidates_, likelier);
    double sum = 0;
    size_t kept = 0;
    do {
        sum += candidates_[kept++].weight;
    } while (kept < candidates_.size() && sum < options_.top_p * total);
    candidates_.resize(kept);
}

/// SplitMix64, in [0, 1). The standard library's distributions differ between implementations.
double Sampler::next_uniform() {
    uint64_t bits = random_state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

}  // namespace tenon::models
