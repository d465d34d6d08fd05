// How the op constructors fail. What they make when they succeed is compared with stock ggml in tests/differential.

#include "abi/fixture.h"

namespace {

class Ops : public ClientTest {
protected:
    /// Whether the call that gave `result` failed with this text and left the context as it was.
    testing::AssertionResult refused(const ggml_tensor* result, const char* text) {
        if (result != nullptr) return testing::AssertionFailure() << "the call succeeded";
        if (ggml_used_mem(ctx) != used) return testing::AssertionFailure() << "the context grew";
        return raised(text);
    }

    ggml_context* ctx = no_alloc_context();
    ggml_tensor* a = floats(ctx, 4, 3, "a");
    ggml_tensor* b = floats(ctx, 2, 5, "b");
    ggml_tensor* turned = ggml_transpose(ctx, a);
    ggml_tensor* position = ggml_new_tensor_1d(ctx, GGML_TYPE_I32, 1);
    size_t used = ggml_used_mem(ctx);
};

TEST_F(Ops, AProductOfWrongShapesNamesBothAndTheContextStillWorks) {
    EXPECT_TRUE(refused(ggml_mul_mat(ctx, a, b),
                        "mul_mat: rows of 'a' f32[4, 3] have 4 elements, rows of 'b' f32[2, 5] have 2"));
    const ggml_tensor* product = ggml_mul_mat(ctx, a, a);
    ASSERT_NE(product, nullptr);
    EXPECT_EQ(ggml_nelements(product), 9);
}

TEST_F(Ops, NullArgumentsAreErrors) {
    EXPECT_TRUE(refused(ggml_add_inplace(ctx, nullptr, b), "add: input 0 is missing"));
    EXPECT_TRUE(refused(ggml_set_rows(ctx, nullptr, a, position), "set_rows: input 2 is missing"));
    EXPECT_TRUE(refused(ggml_conv_2d_s1_ph(ctx, nullptr, b), "conv_2d: input 0 is missing"));
    EXPECT_TRUE(refused(ggml_relu(nullptr, a), "NULL"));
    EXPECT_TRUE(refused(ggml_cpy(ctx, a, nullptr), "NULL"));
    EXPECT_TRUE(refused(ggml_cont(ctx, nullptr), "NULL"));
    EXPECT_TRUE(refused(ggml_view_2d(ctx, nullptr, 1, 1, 4, 0), "NULL"));
    EXPECT_TRUE(refused(ggml_transpose(ctx, nullptr), "NULL"));
    EXPECT_TRUE(refused(ggml_map_custom1(ctx, a, nullptr, 1, nullptr), "custom: the function is NULL"));
}

TEST_F(Ops, ViewsMustMakeSense) {
    EXPECT_TRUE(refused(ggml_reshape_1d(ctx, turned, 12), "'a (transposed)' f32[3, 4] is not contiguous"));
    EXPECT_TRUE(refused(ggml_reshape_2d(ctx, a, 5, 2), "'a' f32[4, 3] has 12 elements, but f32[5, 2] has 10"));
    EXPECT_TRUE(refused(ggml_permute(ctx, a, 0, 1, 1, 3), "0, 1, 1, 3 is not an order of the axes"));
    EXPECT_TRUE(refused(ggml_permute(ctx, a, 0, 1, 2, -1), "is not an order of the axes"));
}

TEST_F(Ops, OptionsThatDoNotExistAreErrors) {
    EXPECT_TRUE(refused(ggml_unary(ctx, a, GGML_UNARY_OP_COUNT), "there is no unary op number 22"));
    EXPECT_TRUE(refused(ggml_glu(ctx, a, GGML_GLU_OP_COUNT, false), "there is no GLU op number 7"));
    EXPECT_TRUE(refused(ggml_rope(ctx, a, position, 4, 1), "rope: there is no mode 1"));
    EXPECT_TRUE(refused(ggml_interpolate(ctx, a, 8, 6, 1, 1, GGML_SCALE_FLAG_ANTIALIAS), "0x200 is not a mode"));
    EXPECT_TRUE(refused(ggml_pool_1d(ctx, a, GGML_OP_POOL_MAX, 2, 0, 0), "a window of 2 with stride 0"));
    EXPECT_TRUE(refused(ggml_win_part(ctx, a, 0), "the window size must be positive"));
    EXPECT_TRUE(refused(ggml_conv_3d(ctx, a, a, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1), "at least one channel"));
}

TEST_F(Ops, AnOffsetTooLargeForItsSlotIsNotCutShort) {
    EXPECT_TRUE(refused(ggml_acc(ctx, a, a, 16, 48, 48, size_t{1} << 32), "the offset is 4294967296"));
}

TEST_F(Ops, OneMadeOfSeveralNodesGivesThemBackWhenItFails) {
    EXPECT_TRUE(refused(ggml_argsort_top_k(ctx, a, 5), "cannot choose 5 elements"));
    EXPECT_TRUE(refused(ggml_conv_1d(ctx, a, b, 1, 0, 1), "has 3 channels"));
}

TEST_F(Ops, SettersCheckTheNodeAndLeaveItAloneOnError) {
    ggml_tensor* probabilities = ggml_soft_max(ctx, a);
    ggml_soft_max_add_sinks(probabilities, b);
    EXPECT_TRUE(raised("one for each head, 1 in all, not 'b' f32[2, 5]"));
    EXPECT_EQ(probabilities->src[2], nullptr);
    ggml_mul_mat_set_prec(probabilities, GGML_PREC_F32);
    EXPECT_TRUE(raised("ggml_mul_mat_set_prec is for the result of MUL_MAT, but f32[4, 3] comes from SOFT_MAX"));
}

}  // namespace
