#include <gtest/gtest.h>

#include "steps.h"

namespace tenon::testing {
namespace {

/// The results of the experts that each token chose, times their weights, as llama.cpp builds that.
struct Mixture : Trial {
    Mixture(int64_t experts, int64_t tokens, int64_t length = 75)
        : Trial(1),
          results(tensor(Type::f32, {length, experts, tokens, 1})),
          weighted(apply(ir::Mul{}, {results, tensor(Type::f32, {1, experts, tokens, 1})})) {}

    ir::TensorId slice_of(ir::TensorId whole, int64_t expert) {
        ir::Layout slice = layout(whole);
        const int64_t offset = expert * slice.strides[1];
        slice.shape = {slice.shape[0], slice.shape[2], 1, 1};
        slice.strides[1] = slice.strides[2];
        return view(whole, slice, offset);
    }
    ir::TensorId sum(std::initializer_list<int64_t> experts) {
        ir::TensorId total = ir::none;
        for (const int64_t expert : experts) {
            const ir::TensorId slice = slice_of(weighted, expert);
            total = total == ir::none ? slice : apply(ir::Add{}, {total, slice});
        }
        return total;
    }
    void expect_steps(const char* steps) const {
        EXPECT_EQ(steps_of(*this), steps);
        EXPECT_LE(relative_error(run(cpu::device(), {.threads = 3, .fused = true}), expected()), 1e-13) << steps;
    }

    ir::TensorId results;
    ir::TensorId weighted;
};

TEST(Fusion, TheResultsOfExpertsAreWeighedAndAddedInOneStep) {
    for (const int64_t tokens : {1, 2, 70}) {
        Mixture two(2, tokens);
        two.keep(two.sum({0, 1}));
        two.expect_steps("mul+add");

        Mixture four(4, tokens, 300);
        const ir::TensorId sum = four.sum({0, 1, 2, 3});
        const ir::TensorId residual = four.apply(ir::Scale{2, 0}, {four.tensor(Type::f32, four.layout(sum).shape)});
        four.keep(four.apply(ir::Add{}, {residual, sum}));
        four.expect_steps("scale mul+add+add+add+add");
    }
}

TEST(Fusion, ABiasIsAddedAfterTheSumOfExperts) {
    Mixture mixture(3, 5);
    mixture.keep(mixture.apply(ir::Add{}, {mixture.sum({0, 1, 2}), mixture.tensor(Type::f32, {75, 1, 1, 1})}));
    mixture.expect_steps("mul+add+add add");
}

TEST(Fusion, OnlyASumOfEveryExpertOnceIsOneStep) {
    for (const auto experts : {std::array<int64_t, 3>{0, 1, 1}, {1, 1, 2}, {0, 2, 2}}) {
        Mixture mixture(3, 5);
        mixture.keep(mixture.sum({experts[0], experts[1], experts[2]}));
        mixture.expect_steps("mul add add");
    }
    Mixture some(3, 5);
    some.keep(some.sum({0, 1}));
    some.expect_steps("mul add");
}

TEST(Fusion, WeightedResultsAreStoredIfOthersReadThemOrTheirSourceChanges) {
    Mixture read(2, 5);
    read.keep(read.weighted);
    read.keep(read.sum({0, 1}));
    read.expect_steps("mul add");

    Mixture changed(2, 5);
    changed.apply(ir::Scale{3, 0}, {changed.results}, changed.results);
    changed.keep(changed.sum({0, 1}));
    changed.expect_steps("mul scale add");

    Mixture overwritten(2, 5);
    const std::vector slices{overwritten.slice_of(overwritten.weighted, 0),
                             overwritten.slice_of(overwritten.weighted, 1)};
    overwritten.keep(overwritten.apply(ir::Add{}, slices, overwritten.slice_of(overwritten.results, 1)));
    overwritten.expect_steps("mul add");
}

}  // namespace
}  // namespace tenon::testing
