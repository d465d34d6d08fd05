#include <array>
#include <csetjmp>
#include <cstdint>
#include <thread>

#include "abi/fixture.h"
#include "ggml-opt.h"

namespace {

using Errors = ClientTest;
using Context = ClientTest;
using Tensor = ClientTest;
using Floats = std::vector<float>;

TEST(ErrorsDeathTest, WithoutAHandlerTheProcessAbortsWithTheMessage) {
    EXPECT_DEATH(ggml_new_tensor_1d(nullptr, GGML_TYPE_F32, 1), "the context is NULL");
}

TEST(ErrorsDeathTest, TheAbortCallbackReceivesTheMessage) {
    const auto previous = ggml_set_abort_callback([](const char* text) { std::fprintf(stderr, "<%s>", text); });
    EXPECT_DEATH(ggml_abort("file.c", 7, "%d apples", 3), "<file.c:7: 3 apples>");
    ggml_set_abort_callback(previous);
}

TEST_F(Errors, AHandlerMayLeaveByLongjmp) {
    static std::jmp_buf top_level;
    ggml_context* const ctx = context();
    tenon_set_error_handler([](const char*, void*) { std::longjmp(top_level, 1); }, nullptr);
    if (setjmp(top_level) == 0) {
        ggml_new_tensor_1d(ctx, GGML_TYPE_F32, -1);
        FAIL() << "the call returned";
    }
    EXPECT_TRUE(contains(tenon_last_error(), "f32[-1] has a negative length"));
    EXPECT_NE(floats(ctx, 1), nullptr);
}

TEST_F(Errors, EachThreadHasItsOwnLastError) {
    EXPECT_EQ(ggml_backend_load("plugin.so"), nullptr);
    EXPECT_TRUE(contains(tenon_last_error(), "cannot load plugin.so"));
    std::thread([] { EXPECT_STREQ(tenon_last_error(), ""); }).join();
}

TEST_F(Errors, TheNullFromAFailedCallIsAnErrorWhenPassedOn) {
    ggml_context* const ctx = context();
    EXPECT_EQ(ggml_nbytes(nullptr), 0U);
    EXPECT_TRUE(raised("the tensor is NULL"));
    EXPECT_EQ(ggml_view_tensor(ctx, nullptr), nullptr);
    EXPECT_TRUE(raised("is NULL"));
    ggml_build_forward_expand(ggml_new_graph(ctx), nullptr);
    EXPECT_TRUE(raised("is NULL"));
}

TEST_F(Context, AFullOneNamesTheBytesAndStaysUsable) {
    ggml_context* const ctx = context(1024);
    EXPECT_EQ(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000), nullptr);
    EXPECT_TRUE(raised("needs 4,368 bytes, and 1,024 of 1,024 are free"));
    EXPECT_EQ(ggml_new_buffer(ctx, SIZE_MAX), nullptr);
    EXPECT_TRUE(raised("the context is full"));
    EXPECT_EQ(ggml_used_mem(ctx), 0U);

    EXPECT_NE(floats(ctx, (1024 - ggml_tensor_overhead()) / sizeof(float)), nullptr);
    EXPECT_EQ(ggml_used_mem(ctx), ggml_get_mem_size(ctx));
    ggml_reset(ctx);
    EXPECT_EQ(ggml_get_first_tensor(ctx), nullptr);
}

TEST_F(Context, InitReportsWhatItCannotDo) {
    EXPECT_EQ(ggml_init({SIZE_MAX, nullptr, false}), nullptr);
    EXPECT_TRUE(logged("cannot allocate"));
    alignas(GGML_MEM_ALIGN) std::array<char, 64> memory{};
    EXPECT_EQ(ggml_init({32, &memory[1], false}), nullptr);
    EXPECT_TRUE(logged("not aligned"));
}

TEST_F(Context, ListsItsTensorsInOrderPastOtherObjects) {
    ggml_context* const ctx = context();
    ggml_new_buffer(ctx, 5);
    ggml_tensor* const first = floats(ctx, 3, 1, "first");
    ggml_new_graph_custom(ctx, 4, false);
    ggml_tensor* const second = floats(ctx, 5, 2, "second");
    EXPECT_EQ(ggml_get_first_tensor(ctx), first);
    EXPECT_EQ(ggml_get_next_tensor(ctx, first), second);
    EXPECT_EQ(ggml_get_next_tensor(ctx, second), nullptr);
    EXPECT_EQ(ggml_get_tensor(ctx, "second"), second);
    EXPECT_EQ(ggml_get_tensor(ctx, "third"), nullptr);
    EXPECT_EQ(ggml_get_max_tensor_size(ctx), 40U);
    ggml_print_objects(ctx);
    EXPECT_TRUE(logged("tensor 'second' f32[5, 2]"));
    EXPECT_EQ(ggml_get_next_tensor(context(), first), nullptr);
    EXPECT_TRUE(raised("is not in this context"));
}

TEST_F(Tensor, ImpossibleShapesAreRefused) {
    struct Case {
        int type;
        std::array<int64_t, 4> shape;
        const char* message;
    };
    constexpr int64_t huge = int64_t{1} << 32;
    ggml_context* const ctx = no_alloc_context();
    for (const auto& [type, shape, message] : {
             Case{GGML_TYPE_F32, {huge, huge, 1, 1}, "too large"},
             Case{GGML_TYPE_F32, {huge, huge / 4, 1, 1}, "too large"},
             Case{GGML_TYPE_F32, {huge, huge, 0, 1}, "too large"},
             Case{GGML_TYPE_F32, {1, 1, 1, -2}, "negative"},
             Case{GGML_TYPE_Q4_0, {33, 1, 1, 1}, "not whole blocks of 32"},
             Case{4, {32, 1, 1, 1}, "4 is not the number of a tensor type"},
             Case{GGML_TYPE_COUNT, {32, 1, 1, 1}, "not the number of a tensor type"},
         }) {
        EXPECT_EQ(ggml_new_tensor(ctx, static_cast<ggml_type>(type), 4, shape.data()), nullptr);
        EXPECT_TRUE(raised(message));
    }
    EXPECT_EQ(ggml_used_mem(ctx), 0U);
}

TEST_F(Tensor, AViewOfAViewRefersToTheOwnerAndMustStayInsideIt) {
    ggml_context* const ctx = context();
    ggml_tensor* const owner = floats(ctx, 16, 1, "owner");
    ggml_tensor* const view = ggml_view_tensor(ctx, ggml_view_1d(ctx, ggml_view_1d(ctx, owner, 8, 16), 2, 8));
    EXPECT_EQ(view->view_src, owner);
    EXPECT_EQ(view->view_offs, 24U);
    EXPECT_EQ(view->data, ggml_get_data_f32(owner) + 6);
    EXPECT_EQ(ggml_view_1d(ctx, view, 11, 0), nullptr);
    EXPECT_TRUE(raised("does not fit in 'owner' f32[16]"));
    EXPECT_EQ(ggml_view_2d(ctx, owner, 2, 2, 60, 0), nullptr);
    EXPECT_TRUE(raised("spanning 68 bytes"));
}

TEST_F(Tensor, NamesAreCutToFitAndMayQuoteThemselves) {
    ggml_tensor* const tensor = floats(context(), 1, 1, "x");
    EXPECT_STREQ(ggml_get_name(ggml_format_name(tensor, "%d %s", 7, tensor->name)), "7 x");
    ggml_set_name(tensor, std::string(100, 'a').c_str());
    EXPECT_EQ(ggml_get_name(tensor), std::string(GGML_MAX_NAME - 1, 'a'));
}

TEST_F(Tensor, ElementsAreConvertedAndReachedThroughStrides) {
    ggml_context* const ctx = context();
    for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_I8, GGML_TYPE_I16,
                                 GGML_TYPE_I32, GGML_TYPE_I64, GGML_TYPE_F64}) {
        ggml_tensor* const matrix = ggml_set_i32(ggml_new_tensor_2d(ctx, type, 3, 2), -4);
        ggml_tensor* const transposed = ggml_transpose(ctx, matrix);
        ggml_set_f32_nd(matrix, 2, 0, 0, 0, 9);
        ggml_set_i32_1d(transposed, 1, 5);
        EXPECT_EQ(ggml_get_i32_1d(transposed, 4), 9);
        EXPECT_EQ(ggml_get_f32_nd(matrix, 0, 1, 0, 0), 5);
        EXPECT_EQ(ggml_get_f32_1d(matrix, 5), -4);
    }
    EXPECT_EQ(ggml_get_i32_1d(ggml_new_i32(ctx, INT32_MAX - 1), 0), INT32_MAX - 1);
    EXPECT_EQ(ggml_get_i32_1d(ggml_new_f32(ctx, -2.75F), 0), -2);
}

TEST_F(Tensor, ElementsThatDoNotExistAreErrors) {
    ggml_context* const ctx = context();
    ggml_set_f32_1d(floats(ctx, 3, 2), 6, 1);
    EXPECT_TRUE(raised("f32[3, 2] has no element 6"));
    ggml_get_f32_nd(floats(ctx, 3, 2), 3, 0, 0, 0);
    EXPECT_TRUE(raised("has no element (3, 0, 0, 0)"));
    ggml_get_f32_1d(ggml_new_tensor_1d(ctx, GGML_TYPE_Q8_0, 32), 0);
    EXPECT_TRUE(raised("is quantised"));
    ggml_get_f32_1d(floats(no_alloc_context(), 1), 0);
    EXPECT_TRUE(raised("has no memory"));
}

TEST_F(Tensor, ZeroingAViewSparesItsGaps) {
    ggml_context* const ctx = context();
    ggml_tensor* const matrix = ggml_set_f32(floats(ctx, 3, 2), 1);
    ggml_set_zero(ggml_transpose(ctx, ggml_view_2d(ctx, matrix, 2, 2, matrix->nb[1], sizeof(float))));
    EXPECT_EQ(read(matrix), (Floats{1, 0, 0, 1, 0, 0}));
    EXPECT_EQ(read(ggml_set_zero(matrix)), Floats(6, 0));
}

}  // namespace
