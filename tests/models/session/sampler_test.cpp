#include "models/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"

namespace tenon::models {
namespace {

constexpr SamplerOptions unfiltered = {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1};

TEST(Sampler, FrequenciesAreThoseWorkedOutByHand) {
    struct Case {
        SamplerOptions options;
        std::vector<double> expected;
    };
    const Case cases[] = {
        {unfiltered, {0.1, 0.4, 0.2, 0.3}},
        {{.top_k = 99, .top_p = 1, .min_p = 0, .temperature = 0.5}, {1 / 30., 16 / 30., 4 / 30., 9 / 30.}},
        {{.top_k = 2, .top_p = 1, .min_p = 0, .temperature = 1}, {0, 4 / 7., 0, 3 / 7.}},
        {{.top_k = 0, .top_p = 0.75, .min_p = 0, .temperature = 1}, {0, 4 / 9., 2 / 9., 3 / 9.}},
        {{.top_k = 0, .top_p = 1, .min_p = 0.6, .temperature = 1}, {0, 4 / 7., 0, 3 / 7.}},
        // Top-p sees what top-k left, of which the best two make 7/9.
        {{.top_k = 3, .top_p = 0.75, .min_p = 0, .temperature = 1}, {0, 4 / 7., 0, 3 / 7.}},
        // It counts what min-p will drop, and does not see the temperature.
        {{.top_k = 0, .top_p = 0.75, .min_p = 0.3, .temperature = 0.5}, {0, 16 / 29., 4 / 29., 9 / 29.}},
        {{.top_k = 2, .top_p = 1, .min_p = 0, .temperature = 1, .banned = {1}}, {0, 0, 0.4, 0.6}},
        {{.top_p = 0}, {0, 1, 0, 0}},
        {{.temperature = 1e-30}, {0, 1, 0, 0}},
    };
    const std::vector<float> logits = {500 + std::log(0.1F), 500 + std::log(0.4F), 500 + std::log(0.2F),
                                       500 + std::log(0.3F)};
    constexpr int draws = 40000;
    for (const Case& test : cases) {
        Sampler sampler(test.options);
        std::vector<double> counts(logits.size());
        for (int i = 0; i < draws; ++i) ++counts.at(sampler.sample(logits));
        for (size_t token = 0; token < logits.size(); ++token) {
            const double expected = test.expected[token];
            EXPECT_NEAR(counts[token] / draws, expected, expected == 0 ? 0 : 0.01) << "case " << &test - cases;
        }
    }
}

TEST(Sampler, TopKFindsTheBestWhereverTheyLie) {
    constexpr int size = 1009;
    // Rising, falling and scattered.
    for (const int stride : {1, size - 1, 383}) {
        std::vector<float> logits(size);
        std::set<Token> best;
        for (int token = 0; token < size; ++token) {
            const int rank = token * stride % size;
            logits[token] = static_cast<float>(rank) / size;
            if (rank >= size - 20) best.insert(token);
        }
        Sampler sampler({.top_k = 20, .top_p = 1});
        std::set<Token> seen;
        for (int i = 0; i < 1000; ++i) seen.insert(sampler.sample(logits));
        EXPECT_EQ(seen, best);
    }
}

TEST(Sampler, GreedyTakesTheFirstOfEquals) {
    Sampler sampler({.temperature = 0});
    std::vector<float> logits(100, -3);
    for (Token token = 99; token >= 0; --token) {
        logits[token] = -2;
        EXPECT_EQ(sampler.sample(logits), token);
    }
}

TEST(Sampler, PassesOverWhatIsNotANumberAndThrowsIfNothingIsLeft) {
    for (const SamplerOptions& options : {SamplerOptions{}, SamplerOptions{.temperature = 0}, unfiltered}) {
        Sampler sampler(options);
        std::vector<float> logits(70, NAN);
        logits[3] = -INFINITY;
        EXPECT_THROW(sampler.sample(logits), Error);
        logits[40] = -1e30;
        EXPECT_EQ(sampler.sample(logits), 40);
        logits[41] = INFINITY;
        EXPECT_THROW(sampler.sample(logits), Error);
        EXPECT_THROW(sampler.sample({}), Error);
    }
}

TEST(Sampler, RefusesOptionsOutOfRange) {
    EXPECT_THROW(Sampler({.top_k = -1}), Error);
    EXPECT_THROW(Sampler({.top_p = NAN}), Error);
    EXPECT_THROW(Sampler({.min_p = 2}), Error);
    EXPECT_THROW(Sampler({.temperature = -1}), Error);
}

}  // namespace
}  // namespace tenon::models
