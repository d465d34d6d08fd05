// Threads, stops, forks, large tensors and a heap that runs out.

#include <sys/wait.h>

#include <atomic>
#include <barrier>
#include <filesystem>
#include <numeric>
#include <thread>

#include "base/thread_pool.h"
#include "failing_heap.h"
#include "fixture.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

using ::testing::Each;

class Load : public Scheduler {
protected:
    Load() {
        unsetenv("TENON_CHECK");
        unsetenv("TENON_OVERSUBSCRIBE");
    }

    static int64_t living_threads() {
        return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    }
};

TEST_F(Load, ThreadsBeyondTheCpusAreNotStartedUnlessAVariableInsists) {
    // A sanitizer starts a thread of its own along with the first.
    std::thread([] {}).join();
    const int64_t others = living_threads() - 1;
    const int asked = available_cpus() + 6;
    ggml_backend_cpu_set_n_threads(cpu.get(), asked);
    build(512);
    allocate(1);
    compute();
    expect_output(17);
    EXPECT_LE(living_threads() - others, available_cpus());
    setenv("TENON_OVERSUBSCRIBE", "1", 1);
    compute();
    EXPECT_GE(living_threads() - others, asked - 1);
}

TEST_F(Load, ACustomOpGetsEveryThreadThatWasAskedForAtOnce) {
    const int asked = available_cpus() + 3;
    struct Meeting {
        std::barrier<> all;
        std::atomic<int> parts_seen = 0;
    } meeting{std::barrier<>(asked)};
    const ggml_custom1_op_t meet = [](ggml_tensor*, const ggml_tensor*, int, int parts, void* data) {
        static_cast<Meeting*>(data)->parts_seen += parts;
        if (parts == available_cpus() + 3) static_cast<Meeting*>(data)->all.arrive_and_wait();
    };
    ggml_backend_cpu_set_n_threads(cpu.get(), asked);
    build();
    graph = graph_of(ggml_map_custom1(context.get(), output, meet, GGML_N_TASKS_MAX, &meeting));
    allocate(1);
    compute();
    EXPECT_EQ(meeting.parts_seen, asked * asked);
}

TEST_F(Load, OneLargeOpIsStoppedPartWayAndTheNextRunIsRight) {
    const ggml_backend_ptr reference(ggml_backend_init_by_name("Reference", nullptr));
    for (const auto& [backend, size] : {std::pair{cpu.get(), 640}, {reference.get(), 320}}) {
        ggml_reset(context.get());
        ggml_tensor* const ones = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, size, size);
        ggml_tensor* const square = ggml_mul_mat(context.get(), ones, ones);
        const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(context.get(), backend));
        fill(ones, 1);
        ggml_backend_cpu_set_n_threads(backend, 1);
        const ggml_abort_callback once_begun = [](void* result) { return *static_cast<float*>(result) != 0; };
        ggml_backend_cpu_set_abort_callback(backend, once_begun, square->data);
        ASSERT_EQ(ggml_backend_graph_compute(backend, graph_of(square)), GGML_STATUS_ABORTED);
        EXPECT_GT(std::ranges::count(values_of(square), 0.0F), size * size / 2);

        ggml_backend_cpu_set_abort_callback(backend, nullptr, nullptr);
        ASSERT_EQ(ggml_backend_graph_compute(backend, graph_of(square)), GGML_STATUS_SUCCESS);
        EXPECT_EQ(std::ranges::count(values_of(square), static_cast<float>(size)), size * size);
    }
}

TEST_F(Load, TheChildOfAForkComputesAndFreesWhatItsParentMade) {
    setenv("TENON_OVERSUBSCRIBE", "1", 1);
    ggml_backend_cpu_set_n_threads(cpu.get(), 3);
    build(512);
    allocate(1);
    compute();
    const pid_t child = fork();
    if (child == 0) alarm(60);
    fill(input, 2);
    compute();
    expect_output(18);
    scheduler.reset();
    cpu.reset();
    if (child == 0) _exit(HasFailure() ? 1 : 0);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST_F(Load, WhicheverHeapAllocationFailsNothingLeaksAndTheRetryWorks) {
    if (!FailingHeap::works) GTEST_SKIP() << "a sanitizer has the heap";
    ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
    for (const bool direct : {false, true}) {
        int64_t failing = -1;
        for (bool reached = true; reached || failing == 0; ++failing) {
            SCOPED_TRACE(failing);
            const int64_t blocks_before = FailingHeap::living_blocks();
            {
                const ggml_backend_ptr backend(ggml_backend_cpu_init());
                const ggml_backend_sched_ptr own = new_scheduler({backend.get()});
                const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
                build(64);
                const auto attempt = [&] {
                    if (direct ? !ggml_gallocr_alloc_graph(allocator.get(), graph)
                               : !ggml_backend_sched_alloc_graph(own.get(), graph)) {
                        return GGML_STATUS_ALLOC_FAILED;
                    }
                    std::fill_n(static_cast<float*>(input->data), ggml_nelements(input), 3);
                    return direct ? ggml_backend_graph_compute(backend.get(), graph)
                                  : ggml_backend_sched_graph_compute(own.get(), graph);
                };
                FailingHeap::fail_after(failing);
                const ggml_status status = attempt();
                reached = FailingHeap::stop_failing();
                if (status != GGML_STATUS_SUCCESS) {
                    ASSERT_EQ(status, GGML_STATUS_ALLOC_FAILED);
                    ASSERT_THAT(tenon_last_error(), ::testing::HasSubstr("CPU: cannot allocate"));
                    ASSERT_EQ(attempt(), GGML_STATUS_SUCCESS);
                }
                ASSERT_THAT(values_of(output), Each(19));
            }
            // The first round fails nowhere, and makes what is made once.
            if (failing >= 0) {
                ASSERT_EQ(FailingHeap::living_blocks(), blocks_before);
            }
        }
        EXPECT_GT(failing, 50);
    }
    ggml_log_set(nullptr, nullptr);
}

TEST_F(Load, ATensorJustOverTwoGibibytesIsRightToItsLastElement) {
    constexpr int64_t length = 1 << 15;
    constexpr int64_t rows = (1 << 14) + 3;
    ggml_context* const ctx = context.get();
    // Pages that are only read take no memory, so each row has one mark. The last row's is its last element.
    const auto marked = [](int64_t row) { return length - 1 - (rows - 1 - row) * 37 % length; };
    const auto mark = [](int64_t row) { return static_cast<float>(1 + row % 251); };
    ggml_tensor* const source = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, length, rows);
    ggml_tensor* const target = ggml_new_tensor_2d(ctx, GGML_TYPE_F32, length, rows);
    ggml_tensor* const ones = ggml_new_tensor_1d(ctx, GGML_TYPE_F32, length);
    ggml_tensor* const turned = ggml_cpy(ctx, ggml_transpose(ctx, source), ggml_reshape_2d(ctx, target, rows, length));
    ggml_tensor* const copy = ggml_cpy(ctx, source, target);
    ggml_tensor* const row_sums = ggml_mul_mat(ctx, copy, ones);
    ggml_tensor* const total = ggml_sum(ctx, turned);
    const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(ctx, cpu.get()));
    ASSERT_NE(memory, nullptr);
    ASSERT_GT(ggml_nbytes(source), size_t{1} << 31);
    fill(ones, 1);
    std::vector<float> marks;
    for (int64_t row = 0; row < rows; ++row) {
        static_cast<float*>(source->data)[row * length + marked(row)] = marks.emplace_back(mark(row));
    }
    const auto* const result = static_cast<const float*>(target->data);

    // No value is negative, so where the marks are in place and the sums agree, all the rest are zeros.
    ASSERT_EQ(ggml_backend_graph_compute(cpu.get(), graph_of(total)), GGML_STATUS_SUCCESS);
    for (int64_t row = 0; row < rows; ++row) ASSERT_EQ(result[marked(row) * rows + row], mark(row));
    EXPECT_EQ(values_of(total)[0], std::accumulate(marks.begin(), marks.end(), 0.0F));

    ASSERT_EQ(ggml_backend_graph_compute(cpu.get(), graph_of(row_sums)), GGML_STATUS_SUCCESS);
    for (int64_t row = 0; row < rows; ++row) ASSERT_EQ(result[row * length + marked(row)], mark(row));
    EXPECT_TRUE(values_of(row_sums) == marks);
}

}  // namespace
}  // namespace tenon::testing
