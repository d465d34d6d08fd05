// What TENON_CHECK=1 says of NaNs and infinities.

#include <cmath>

#include "fixture.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

class Checks : public Scheduler {
protected:
    Checks() { setenv("TENON_CHECK", "1", 1); }
    ~Checks() override { unsetenv("TENON_CHECK"); }

    /// Ones, but for one element.
    ggml_tensor* tensor(const char* name, int64_t length, int64_t rows, int64_t odd_one = 0, float value = 1,
                        ggml_type type = GGML_TYPE_F32) const {
        ggml_tensor* const made = ggml_set_f32(ggml_new_tensor_2d(ctx, type, length, rows), 1);
        ggml_set_f32_1d(made, static_cast<int>(odd_one), value);
        return ggml_set_name(made, name);
    }

    ggml_tensor* index(int32_t value) const { return ggml_set_i32(ggml_new_tensor_1d(ctx, GGML_TYPE_I32, 1), value); }

    /// Of a direct computation; empty if it succeeds.
    std::string verdict(ggml_tensor* result) const {
        const ggml_status status = ggml_backend_graph_compute(cpu.get(), graph_of(ggml_set_name(result, "y")));
        return status == GGML_STATUS_FAILED ? tenon_last_error() : "";
    }

    std::string scheduled_verdict() const {
        return ggml_backend_sched_graph_compute(scheduler.get(), graph) == GGML_STATUS_FAILED ? tenon_last_error() : "";
    }

    static void poke(ggml_tensor* tensor, int64_t element, float value) {
        ggml_backend_tensor_set(tensor, &value, element * sizeof value, sizeof value);
    }

    ggml_context_ptr with_memory{ggml_init({1 << 20, nullptr, false})};
    ggml_context* ctx = with_memory.get();
};

TEST_F(Checks, NameTheFirstNodeAndNotThoseThatFollow) {
    ggml_tensor* const root = ggml_set_name(ggml_sqrt(ctx, tensor("x", 4, 3, 9, -1)), "root");
    EXPECT_EQ(verdict(ggml_exp(ctx, root)),
              "sqrt: on CPU, 'root' f32[4, 3] gets a NaN at [1, 2]. It did not come from an input.");
    unsetenv("TENON_CHECK");
    EXPECT_EQ(verdict(ggml_exp(ctx, root)), "");
}

TEST_F(Checks, SeeInputsAsTheyWereBeforeAnOpInPlace) {
    EXPECT_EQ(verdict(ggml_log_inplace(ctx, tensor("x", 4, 1, 2, 0))),
              "log: on CPU, 'y' f32[4] gets minus infinity at [2]. It did not come from an input.");
    EXPECT_EQ(verdict(ggml_add_inplace(ctx, tensor("x", 4, 2), tensor("bias", 4, 1, 3, NAN))),
              "add: on CPU, 'y' f32[4, 2] gets a NaN at [3, 0]. Its input 'bias' f32[4] already had a NaN at [3].");
}

TEST_F(Checks, NameTheOpInsideAFusedStep) {
    build();
    ggml_set_name(normed, "normed");
    ggml_set_name(product, "product");
    ggml_set_name(matrix, "weights");
    allocate(1);
    poke(matrix, 5 * width + 7, INFINITY);
    EXPECT_EQ(scheduled_verdict(),
              "mul_mat: on CPU, 'product' f32[32, 3] gets infinity at [5, 0]. Its input 'weights' f32[32, 32] already "
              "had infinity at [7, 5].");
    fill(matrix, 0.25F);
    poke(gain, 1, NAN);
    EXPECT_THAT(scheduled_verdict(), ::testing::StartsWith("mul: on CPU, 'normed' f32[32, 3] gets a NaN at [1, 0]."));
    fill(gain, 2);
    compute();
    expect_output(17);
}

TEST_F(Checks, MasksAndWhatCarriesThemAreExpected) {
    ggml_tensor* const x = tensor("x", 4, 4);
    ggml_tensor* const mask = tensor("mask", 4, 4, 3, -INFINITY);
    EXPECT_EQ(verdict(ggml_soft_max(ctx, ggml_scale(ctx, ggml_diag_mask_inf(ctx, x, 0), 2))), "");
    EXPECT_EQ(verdict(ggml_sum(ctx, ggml_add(ctx, x, ggml_cont(ctx, ggml_transpose(ctx, mask))))), "");
    EXPECT_EQ(verdict(ggml_concat(ctx, x, ggml_fill(ctx, x, -INFINITY), 0)), "");
    EXPECT_EQ(verdict(ggml_log(ctx, ggml_step(ctx, tensor("margin", 4, 1, 2, -1)))), "");
    ggml_tensor* const narrowed = ggml_cast(ctx, tensor("mask", 4, 4, 3, -1e30F), GGML_TYPE_F16);
    EXPECT_EQ(verdict(ggml_soft_max_ext(ctx, x, narrowed, 1, 0)), "");
}

TEST_F(Checks, AMaskExcusesOnlyItsOwnElements) {
    ggml_tensor* const mask = tensor("mask", 4, 1, 0, -INFINITY);
    ggml_set_f32_1d(mask, 2, -3e38F);
    EXPECT_EQ(verdict(ggml_add(ctx, tensor("x", 4, 2, 6, -3e38F), mask)),
              "add: on CPU, 'y' f32[4, 2] gets minus infinity at [2, 1]. It did not come from an input.");
    EXPECT_EQ(verdict(ggml_soft_max_ext(ctx, tensor("x", 4, 1, 1, INFINITY), mask, 1, 0)),
              "soft_max: on CPU, 'y' f32[4] gets a NaN at [0]. Its input 'x' f32[4] already had infinity at [1].");
}

TEST_F(Checks, OnlyTheCellsOfACacheThatAreUsedCount) {
    ggml_tensor* const cache = tensor("cache", 32, 4, 3 * 32 + 5, NAN, GGML_TYPE_F16);
    ggml_tensor* const mask = tensor("mask", 4, 1, 3, -INFINITY, GGML_TYPE_F16);
    ggml_tensor* const stored = ggml_cont(ctx, ggml_set_rows(ctx, cache, tensor("key", 32, 1), index(1)));
    EXPECT_EQ(verdict(ggml_flash_attn_ext(ctx, tensor("query", 32, 1), stored, stored, mask, 1, 0, 0)), "");
    EXPECT_EQ(verdict(ggml_get_rows(ctx, cache, index(3))),
              "get_rows: on CPU, 'y' f32[32] gets a NaN at [5]. Its input 'cache' f16[32, 4] already had a NaN at "
              "[5, 3].");
    EXPECT_EQ(verdict(ggml_set_rows(ctx, cache, tensor("key", 32, 1, 7, 1e5F), index(2))),
              "set_rows: on CPU, 'y' f16[32, 4] gets infinity at [7, 2]. It did not come from an input.");
}

TEST_F(Checks, WhatAnOpLeavesUnwrittenDoesNotCount) {
    const ggml_custom1_op_t idle = [](ggml_tensor*, const ggml_tensor*, int, int, void*) {};
    EXPECT_EQ(verdict(ggml_set_f32(ggml_map_custom1(ctx, tensor("x", 4, 1), idle, 1, nullptr), NAN)), "");
    const ggml_custom1_op_t spoil = [](ggml_tensor* y, const ggml_tensor*, int, int, void*) { ggml_set_f32(y, NAN); };
    EXPECT_THAT(verdict(ggml_map_custom1_inplace(ctx, tensor("x", 4, 1), spoil, 1, nullptr)),
                ::testing::StartsWith("map_custom1: on CPU, 'y' f32[4] gets a NaN"));

    // One token fills one of three snapshots.
    ggml_tensor* const x = tensor("x", 4, 1);
    ggml_tensor* const one = tensor("one", 1, 1);
    EXPECT_EQ(verdict(ggml_set_f32(ggml_gated_delta_net(ctx, x, x, x, one, one, tensor("state", 16, 3)), NAN)), "");
}

TEST_F(Checks, ADeltaRuleThatWorksOnItsCacheIsJudgedByThat) {
    ggml_context* const c = context.get();
    ggml_tensor* const x = ggml_view_1d(c, gain, 4, 0);
    ggml_tensor* const one = ggml_view_1d(c, gain, 1, 0);
    ggml_tensor* const state = ggml_set_name(ggml_view_1d(c, matrix, 16, 0), "state");
    ggml_tensor* const result = ggml_set_name(ggml_gated_delta_net(c, x, x, x, one, one, state), "rule");
    graph = graph_of(ggml_cpy(c, ggml_view_1d(c, result, 16, 4 * sizeof(float)), state));
    ggml_build_forward_expand(graph, ggml_scale(c, ggml_view_1d(c, result, 4, 0), 2));
    ASSERT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), graph));
    fill(result, NAN);
    EXPECT_EQ(scheduled_verdict(), "");
    EXPECT_TRUE(std::isnan(values_of(result).back()));

    poke(matrix, 5, NAN);
    EXPECT_THAT(scheduled_verdict(), ::testing::EndsWith("Its input 'state' f32[16] already had a NaN at [5]."));
}

TEST_F(Checks, AConvolutionWhoseJoinedTokensAreNotStoredIsJudgedOpByOp) {
    ggml_context* const c = context.get();
    const auto floats = [&](int64_t row, int64_t rows, int64_t first) {
        return ggml_view_2d(c, matrix, row, rows, row * sizeof(float), first * sizeof(float));
    };
    ggml_tensor* const fresh = ggml_transpose(c, floats(2, 2, 0));
    ggml_tensor* const joined = ggml_set_name(ggml_concat(c, floats(1, 2, 4), fresh, 0), "joined");
    graph = graph_of(ggml_cpy(c, ggml_view_2d(c, joined, 1, 2, joined->nb[1], 2 * sizeof(float)), floats(2, 1, 12)));
    ggml_build_forward_expand(
        graph, ggml_set_name(ggml_ssm_conv(c, joined, ggml_set_name(floats(2, 2, 8), "taps")), "convolved"));
    ASSERT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), graph));
    EXPECT_EQ(scheduled_verdict(), "");

    poke(matrix, 9, NAN);
    EXPECT_THAT(scheduled_verdict(), ::testing::EndsWith("Its input 'taps' f32[2, 2] already had a NaN at [1, 0]."));
    poke(matrix, 2, NAN);
    EXPECT_THAT(scheduled_verdict(), ::testing::EndsWith("Its input 'joined' f32[3, 2] already had a NaN at [2, 0]."));
}

}  // namespace
}  // namespace tenon::testing
