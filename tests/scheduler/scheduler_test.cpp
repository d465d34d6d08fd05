// The graph allocator, the scheduler and direct computation, through the C API.

#include <malloc.h>

#include "fixture.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(Scheduler, ComputesAnAllocatedGraphAgainWithNewInputs) {
    build();
    allocate(1);
    compute();
    expect_output(17);
    fill(input, 4);
    compute();
    expect_output(20);
}

TEST_F(Scheduler, SmallerGraphsFitInWhatWasReserved) {
    build(512);
    size_t measured = 0;
    ggml_backend_sched_reserve_size(scheduler.get(), graph, &measured);
    EXPECT_EQ(arena_size(), 0);
    ASSERT_TRUE(ggml_backend_sched_reserve(scheduler.get(), graph));
    EXPECT_EQ(input->data, nullptr);
    for (const int64_t tokens : {1, 512, 7}) {
        ggml_backend_sched_reset(scheduler.get());
        build(tokens);
        allocate(2);
        compute();
        expect_output(18);
        EXPECT_EQ(arena_size(), measured);
    }
}

TEST_F(Scheduler, ResetKeepsContentsAndTheSameGraphCanReturn) {
    build();
    allocate(3);
    compute();
    ggml_backend_sched_reset(scheduler.get());
    expect_output(19);
    fill(input, 5);
    compute();
    expect_output(21);
}

TEST_F(Scheduler, NoticesTensorsThatTheClientEdits) {
    build();
    allocate(1);
    compute();
    std::vector<float> elsewhere(ggml_nelements(input), 7);
    input->data = elsewhere.data();
    compute();
    expect_output(23);
}

TEST_F(Scheduler, AFusedAwayTensorCannotBeReadUnlessItIsAnOutput) {
    build();
    allocate(1);
    compute();
    int errors = 0;
    tenon_set_error_handler([](const char*, void* count) { ++*static_cast<int*>(count); }, &errors);
    values_of(normed);
    tenon_set_error_handler(nullptr, nullptr);
    EXPECT_EQ(errors, 1);

    ggml_set_output(normed);
    compute();
    EXPECT_THAT(values_of(normed), Each(2));
}

TEST_F(Scheduler, AnOutputViewOfAnIntermediateSurvivesLaterOps) {
    build();
    ggml_tensor* window = ggml_view_1d(context.get(), product, 4, 16);
    ggml_set_output(window);
    graph = graph_of(window);
    ggml_tensor* later = product;
    for (int i = 0; i < 4; ++i) later = ggml_scale(context.get(), later, 3);
    ggml_build_forward_expand(graph, later);
    allocate(1);
    for (int run = 0; run < 2; ++run) {
        compute();
        EXPECT_THAT(values_of(window), Each(16));
    }
}

TEST_F(Scheduler, AnObserverInstalledAfterAllocationSeesEveryNodeAndItsSources) {
    build();
    allocate(1);
    std::vector<float> seen;
    const auto observer = [](ggml_tensor* node, bool ask, void* list) {
        if (ask) return node->op == GGML_OP_MUL_MAT;
        *static_cast<std::vector<float>*>(list) = {values_of(node->src[1])[0], values_of(node)[0]};
        return true;
    };
    ggml_backend_sched_set_eval_callback(scheduler.get(), observer, &seen);
    compute();
    EXPECT_THAT(seen, ElementsAre(2, 16));
    expect_output(17);
}

TEST_F(Scheduler, PointersOutlastThePlansThatComputingNeeds) {
    // Unfused, the scores need a larger arena.
    constexpr int64_t tokens = 256;
    input = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, tokens, width);
    ggml_tensor* const keys = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, width, tokens);
    ggml_tensor* const weights = ggml_soft_max(context.get(), ggml_mul_mat(context.get(), keys, keys));
    output = ggml_scale(context.get(), ggml_mul_mat(context.get(), input, weights), 1);
    graph = graph_of(output);
    allocate(0);
    fill(keys, 0);
    const std::span values(static_cast<float*>(input->data), width * tokens);
    const std::span results(static_cast<float*>(output->data), width * tokens);
    const auto observer = [](ggml_tensor*, bool, void*) { return true; };
    for (int round = 1; round <= 6; ++round) {
        ggml_backend_sched_set_eval_callback(scheduler.get(), round == 2 || round == 3 ? +observer : nullptr, nullptr);
        const float factor = round < 5 ? 1 : 2;
        std::memcpy(output->op_params, &factor, sizeof factor);
        std::ranges::fill(values, static_cast<float>(round));
        compute();
        EXPECT_EQ(input->data, values.data());
        EXPECT_EQ(output->data, results.data());
        EXPECT_FLOAT_EQ(results.back(), factor * static_cast<float>(round));
        expect_output(factor * static_cast<float>(round));
    }
}

TEST_F(Scheduler, SplitsAGraphBetweenBackEndsWithoutAllocating) {
    const ggml_backend_ptr reference(ggml_backend_init_by_name("Reference", nullptr));
    scheduler = new_scheduler({cpu.get(), reference.get()});
    build();
    ggml_backend_sched_set_tensor_backend(scheduler.get(), product, reference.get());
    ggml_backend_sched_split_graph(scheduler.get(), graph);
    EXPECT_EQ(ggml_backend_sched_get_n_splits(scheduler.get()), 3);
    EXPECT_EQ(ggml_backend_sched_get_tensor_backend(scheduler.get(), product), reference.get());
    EXPECT_EQ(ggml_backend_sched_get_tensor_backend(scheduler.get(), output), cpu.get());
    EXPECT_EQ(output->data, nullptr);
    allocate(1);
    compute();
    expect_output(17);
    scheduler.reset();
}

TEST_F(Scheduler, ItsGraphCanBeComputedOnTheBackEndDirectly) {
    build();
    allocate(1);
    ASSERT_EQ(ggml_backend_graph_compute(cpu.get(), graph), GGML_STATUS_SUCCESS);
    expect_output(17);
}

TEST_F(Scheduler, AnAbortCallbackStopsTheRun) {
    build();
    allocate(1);
    ggml_backend_cpu_set_abort_callback(
        cpu.get(), [](void*) { return true; }, nullptr);
    EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_ABORTED);
}

TEST_F(Scheduler, RecoversFromAnAllocationThatFails) {
    build(int64_t{1} << 50);
    EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_ALLOC_FAILED);
    EXPECT_THAT(tenon_last_error(), HasSubstr("CPU: cannot allocate"));
    build();
    allocate(1);
    compute();
    expect_output(17);
}

TEST_F(Scheduler, MemoryStaysFlatWhileShapesAlternate) {
    const auto alternate = [&](int rounds) {
        for (int round = 0; round < rounds; ++round) {
            ggml_backend_sched_reset(scheduler.get());
            build(1 + round % 2 * 4);
            allocate(1);
            compute();
        }
        return mallinfo2().uordblks + arena_size();
    };
    const size_t warm = alternate(100);
    EXPECT_LE(alternate(100'000), warm + 4096);
}

TEST_F(Scheduler, TheGraphAllocatorServesAnyBackEnd) {
    const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
    const ggml_backend_ptr reference(ggml_backend_init_by_name("Reference", nullptr));
    for (const int64_t tokens : {2, 40, 2}) {
        build(tokens);
        for (ggml_backend_t backend : {cpu.get(), reference.get()}) {
            ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph));
            fill(input, static_cast<float>(tokens));
            ASSERT_EQ(ggml_backend_graph_compute(backend, graph), GGML_STATUS_SUCCESS);
            expect_output(16 + static_cast<float>(tokens));
        }
    }
    EXPECT_EQ(ggml_gallocr_get_buffer_size(allocator.get(), 0), 3 * width * 40 * sizeof(float));
}

TEST_F(Scheduler, InputsKeepTheirContentsWhenAGraphGrowsAndIsAllocatedAgain) {
    const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
    build();
    ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph));
    fill(input, 3);
    ggml_build_forward_expand(graph, ggml_repeat_4d(context.get(), input, width, 3000, 1, 1));
    ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph));
    ASSERT_EQ(ggml_backend_graph_compute(cpu.get(), graph), GGML_STATUS_SUCCESS);
    expect_output(19);
}

TEST_F(Scheduler, AGraphWithoutMemoryIsRefusedByName) {
    build();
    ggml_set_name(input, "tokens");
    EXPECT_EQ(ggml_backend_graph_compute(cpu.get(), graph), GGML_STATUS_FAILED);
    EXPECT_THAT(tenon_last_error(), HasSubstr("'tokens' f32[32, 3] has no memory"));
}

TEST(DirectComputation, StoresEveryIntermediateAndFollowsAGraphRebuiltInPlace) {
    const ggml_context_ptr context(ggml_init({1 << 20, nullptr, false}));
    for (const float factor : {2.0F, 5.0F}) {
        ggml_reset(context.get());
        ggml_tensor* x = ggml_set_f32(ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, 8), 3);
        ggml_tensor* normed = ggml_rms_norm(context.get(), x, 0);
        ggml_tensor* y = ggml_scale(context.get(), ggml_mul(context.get(), normed, x), factor);
        ggml_cgraph* graph = ggml_new_graph(context.get());
        ggml_build_forward_expand(graph, y);
        ASSERT_EQ(ggml_graph_compute_with_ctx(context.get(), graph, 2), GGML_STATUS_SUCCESS);
        EXPECT_FLOAT_EQ(ggml_get_f32_1d(normed, 7), 1);
        EXPECT_FLOAT_EQ(ggml_get_f32_1d(y, 7), 3 * factor);
    }
}

TEST_F(Scheduler, ReportsAGraphThatOutgrowsWhatWasReserved) {
    int reports = 0;
    ggml_backend_sched_set_realloc_callback(
        scheduler.get(), [](auto, auto, bool, bool, void* count) { ++*static_cast<int*>(count); }, &reports);
    build(8);
    ASSERT_TRUE(ggml_backend_sched_reserve(scheduler.get(), graph));
    for (const auto& [tokens, expected] : {std::pair{8, 0}, {3, 0}, {500, 1}, {8, 1}}) {
        ggml_backend_sched_reset(scheduler.get());
        build(tokens);
        allocate(1);
        EXPECT_EQ(reports, expected) << tokens;
    }
}

}  // namespace
}  // namespace tenon::testing
