// The scheduler across devices that share no memory.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <sstream>
#include <utility>

#include "backends/reference/device.h"
#include "device/sharded_memory.h"
#include "fake_gpu.h"
#include "fixture.h"
#include "ir/ops.h"
#include "runtime/self_check.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t width = 96;

class Devices : public ::testing::Test {
protected:
    Devices() { setenv("TENON_CHECK", "plans", 1); }

    static ggml_context_ptr new_context() { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); }

    void start() {
        scheduler.reset(ggml_backend_sched_new(backends.data(), nullptr, 3, 2048, false, true));
        buffers.clear();
        ggml_reset(context.get());
        graph = ggml_new_graph(ctx());
    }
    void SetUp() override { start(); }
    ggml_context* ctx() const { return context.get(); }

    /// A matrix of the client's in a buffer of its own, with seeded values.
    ggml_tensor* stored(ggml_backend_buffer_type_t type, int64_t rows) {
        ggml_tensor* tensor = ggml_new_tensor_2d(ctx(), GGML_TYPE_F32, width, rows);
        ggml_backend_buffer_t buffer =
            buffers.emplace_back(ggml_backend_buft_alloc_buffer(type, ggml_nbytes(tensor))).get();
        EXPECT_EQ(ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer)), GGML_STATUS_SUCCESS);
        randomise(tensor, buffers.size());
        return tensor;
    }

    static void randomise(ggml_tensor* tensor, uint32_t seed) {
        std::minstd_rand random(seed);
        std::vector<float> values(ggml_nelements(tensor));
        for (float& value : values) value = std::uniform_real_distribution(-0.17F, 0.17F)(random);
        ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
    }

    ggml_tensor* input(int64_t rows = 3) const {
        ggml_tensor* tensor = ggml_new_tensor_2d(ctx(), GGML_TYPE_F32, width, rows);
        ggml_set_input(tensor);
        return ggml_set_name(tensor, "x");
    }
    ggml_tensor* on(const FakeGpu& gpu, ggml_tensor* node) const {
        ggml_backend_sched_set_tensor_backend(scheduler.get(), node, gpu.backend());
        return node;
    }
    ggml_tensor* output(ggml_tensor* node) const {
        ggml_set_output(node);
        ggml_build_forward_expand(graph, node);
        return node;
    }
    bool allocate() const { return ggml_backend_sched_alloc_graph(scheduler.get(), graph); }
    void compute() const { ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS); }
    void run(ggml_tensor* x, float value) const {
        ASSERT_TRUE(allocate());
        fill(x, value);
        compute();
    }

    /// Two layers, each a norm and a product, on `a` and then `b`.
    ggml_tensor* two_layers(ggml_tensor* x) {
        for (FakeGpu* gpu : {&a, &b}) {
            ggml_tensor* normed = ggml_mul(ctx(), ggml_rms_norm(ctx(), x, 0), stored(gpu->buffer_type(), 1));
            x = ggml_add(ctx(), ggml_mul_mat(ctx(), stored(gpu->buffer_type(), width), normed), x);
        }
        return output(x);
    }

    std::vector<std::string> events;
    FakeGpu a{"A", events};
    FakeGpu b{"B", events};
    ggml_backend_ptr host{ggml_backend_init_by_name("Reference", nullptr)};
    std::array<ggml_backend_t, 3> backends{a.backend(), b.backend(), host.get()};
    device::ShardedMemoryKind split_kind{a, {{&a, 1}, {&b, 2}}};
    ggml_backend_buffer_type split{&split_kind, a.backend()->device, split_kind.name()};

    ggml_context_ptr context = new_context();
    std::vector<ggml_backend_buffer_ptr> buffers;
    ggml_backend_sched_ptr scheduler;
    ggml_cgraph* graph = nullptr;
};

TEST_F(Devices, AHundredTensorsCrossInOneSegmentEach) {
    ggml_tensor* x = input();
    std::vector<ggml_tensor*> terms;
    for (int i = 1; i <= 100; ++i) {
        terms.push_back(on(a, ggml_scale(ctx(), x, static_cast<float>(i))));
        ggml_build_forward_expand(graph, terms.back());
    }
    ggml_tensor* sum = x;
    for (ggml_tensor* term : terms) sum = on(b, ggml_add(ctx(), sum, term));
    output(sum);
    run(x, 2);
    EXPECT_THAT(values_of(sum), Each(2 * 5051));
    EXPECT_THAT(events, ElementsAre("A queues", "A works", "B queues", "B works"));
}

TEST_F(Devices, TwoGraphsThatAlternateAreEachCompiledAndLoadedOnce) {
    ggml_tensor* const weights = stored(a.buffer_type(), width);
    const auto product_of = [&](int64_t rows, float value) {
        ggml_backend_sched_reset(scheduler.get());
        graph = ggml_new_graph_custom(ctx(), 16, false);
        ggml_tensor* const x = input(rows);
        ggml_tensor* const y = output(ggml_mul_mat(ctx(), weights, x));
        run(x, value);
        return values_of(y).back();
    };
    const float unit = product_of(5, 1);
    const int requests_for_one = a.scratch_requests;
    EXPECT_EQ(product_of(1, 1), unit);
    for (const float value : {2.0F, 4.0F, 8.0F}) {
        EXPECT_EQ(product_of(5, value), value * unit);
        EXPECT_EQ(product_of(1, -value), -value * unit);
    }
    EXPECT_GT(requests_for_one, 0);
    EXPECT_EQ(a.scratch_requests, 2 * requests_for_one);
    EXPECT_EQ(a.loads, 2);
}

TEST_F(Devices, LayersGoWithTheirWeightsAndInputsStayOnTheHost) {
    ggml_tensor* x = input();
    ggml_tensor* y = two_layers(x);
    std::array<size_t, 3> planned{};
    ggml_backend_sched_reserve_size(scheduler.get(), graph, planned.data());
    run(x, 1);
    EXPECT_EQ(ggml_backend_sched_get_n_splits(scheduler.get()), 2);
    EXPECT_EQ(ggml_backend_sched_get_tensor_backend(scheduler.get(), ggml_graph_node(graph, 4)), b.backend());
    EXPECT_TRUE(ggml_backend_buffer_is_host(x->buffer));
    EXPECT_STREQ(ggml_backend_buffer_name(y->buffer), "B");
    for (size_t i = 0; i < backends.size(); ++i) {
        EXPECT_GT(planned[i], 0);
        EXPECT_EQ(ggml_backend_sched_get_buffer_size(scheduler.get(), backends[i]), planned[i]);
    }
}

TEST_F(Devices, TheScheduledGraphShowsTheCopies) {
    ggml_tensor* x = input();
    ggml_tensor* y = two_layers(x);
    ggml_set_name(y->src[1], "between");
    run(x, 1);
    const std::vector<float> expected = values_of(y);
    ggml_cgraph* copy = ggml_backend_sched_get_graph_copy(scheduler.get());
    EXPECT_EQ(ggml_graph_n_nodes(copy), ggml_graph_n_nodes(graph) + 3);
    EXPECT_STREQ(ggml_backend_buffer_name(ggml_graph_get_tensor(copy, "B#between")->buffer), "B");

    const std::string path = ::testing::TempDir() + format("copies{}.csv", getpid());
    ggml_gallocr_export_allocs(path.c_str(), copy);
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    std::remove(path.c_str());
    EXPECT_THAT(text.str(),
                ::testing::ContainsRegex("A#x,0x[0-9a-f]+,A,[0-9]+,1152,DUP,f32,96x3x1x1,0,[0-9]+,transient"));
    EXPECT_THAT(text.str(), ::testing::ContainsRegex("CPU#between,0x[0-9a-f]+,CPU,"));

    ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), copy), GGML_STATUS_SUCCESS);
    EXPECT_EQ(values_of(y), expected);
}

TEST_F(Devices, InAPipelineTheFirstDeviceStartsABatchBeforeTheSecondEndsTheLast) {
    const std::array weights{stored(a.buffer_type(), width), stored(b.buffer_type(), width)};
    ggml_tensor* const cache = stored(b.buffer_type(), 2);
    const auto two_batches = [&](bool parallel) {
        scheduler.reset(ggml_backend_sched_new(backends.data(), nullptr, 3, 2048, parallel, true));
        fill(cache, 0);
        events.clear();
        for (const int batch : {0, 1}) {
            ggml_backend_sched_reset(scheduler.get());
            graph = ggml_new_graph(ctx());
            ggml_tensor* x = input(1);
            ggml_tensor* y = ggml_mul_mat(ctx(), weights[1], ggml_mul_mat(ctx(), weights[0], x));
            ggml_build_forward_expand(graph,
                                      ggml_cpy(ctx(), y, ggml_view_1d(ctx(), cache, width, batch * cache->nb[1])));
            EXPECT_TRUE(allocate());
            fill(x, batch == 0 ? 1 : 3);
            EXPECT_EQ(ggml_backend_sched_graph_compute_async(scheduler.get(), graph), GGML_STATUS_SUCCESS);
        }
        ggml_backend_sched_reset(scheduler.get());
        ggml_backend_sched_synchronize(scheduler.get());
        EXPECT_TRUE(b.is_idle());
        return values_of(cache);
    };
    EXPECT_EQ(two_batches(true), two_batches(false));
    two_batches(true);
    EXPECT_THAT(events, ElementsAre("A queues", "A works", "B queues", "A queues", "A works", "B queues", "B works",
                                    "B works"));
}

TEST_F(Devices, SplitRowsAreMultipliedAtTheSameTime) {
    ggml_tensor* x = input();
    ggml_tensor* weights = stored(&split, width);
    fill(weights, 0.5F);
    ggml_tensor* y = output(ggml_mul_mat(ctx(), weights, x));
    run(x, 2);
    EXPECT_THAT(values_of(y), Each(width));
    EXPECT_THAT(events, ElementsAre("B queues", "A queues", "B works", "A queues", "A works", "A works"));
    EXPECT_EQ(tenon_split_bytes(&split, weights, b.backend()->device), 64 * width * sizeof(float));

    EXPECT_TRUE(ggml_backend_supports_op(a.backend(), y));
    ggml_tensor* scaled = output(ggml_scale(ctx(), weights, 2));
    EXPECT_FALSE(ggml_backend_supports_op(a.backend(), scaled));
    EXPECT_FALSE(allocate());
    EXPECT_THAT(tenon_last_error(), HasSubstr("is in A_Split"));
}

TEST_F(Devices, AMetaDeviceDividesTensorsAsItsClientSaysAndRefusesWhatDoesNotAddUp) {
    std::array members{a.backend()->device, b.backend()->device};
    ggml_backend_meta_split_state state{GGML_BACKEND_SPLIT_AXIS_0, {8, 24, 64, 0}, 2};
    const ggml_backend_meta_get_split_state_t get_state = [](const ggml_tensor* /*tensor*/, void* chosen) {
        return *static_cast<ggml_backend_meta_split_state*>(chosen);
    };
    ggml_backend_dev_t meta = ggml_backend_meta_device(members.data(), 2, get_state, &state);
    EXPECT_STREQ(ggml_backend_dev_name(meta), "Meta(A,B)");
    EXPECT_EQ(ggml_backend_dev_type(meta), GGML_BACKEND_DEVICE_TYPE_META);

    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(meta);
    ggml_tensor* weights = stored(type, 10);
    EXPECT_EQ(a.living_bytes(), sizeof(float) * 72 * 10);
    EXPECT_EQ(b.living_bytes(), sizeof(float) * 24 * 10);
    ggml_tensor* whole = stored(ggml_backend_cpu_buffer_type(), 10);
    ggml_backend_tensor_copy(whole, weights);
    for (ggml_tensor* tensor : {whole, weights}) ggml_backend_tensor_memset(tensor, 0, 20, 1000);
    EXPECT_EQ(values_of(weights), values_of(whole));

    state.ne[0] = 7;
    ggml_set_name(ggml_new_tensor_2d(ctx(), GGML_TYPE_F32, width, 10), "odd");
    EXPECT_EQ(ggml_backend_alloc_ctx_tensors_from_buft(ctx(), type), nullptr);
    EXPECT_THAT(tenon_last_error(), ::testing::AllOf(HasSubstr("cannot split 'odd'"), HasSubstr("add up to 95")));
}

TEST_F(Devices, WhicheverAllocationFailsTheRetryWorks) {
    for (FakeGpu* gpu : {&a, &b}) {
        start();
        ggml_tensor* x = input();
        ggml_tensor* y = two_layers(x);
        run(x, 1);
        const std::vector<float> expected = values_of(y);
        output(on(*gpu, ggml_repeat_4d(ctx(), x, width, 300, 1, 1)));
        gpu->allocations_before_failure = 0;
        EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_ALLOC_FAILED);
        EXPECT_THAT(tenon_last_error(), HasSubstr(format("{}: cannot allocate 1", gpu->name())));
        compute();
        EXPECT_EQ(values_of(y), expected);
    }
    a.largest_allocation = 40'000;
    for (ggml_backend_buffer_type_t type : {a.buffer_type(), &split}) {
        for (int failing = 0; failing < 3; ++failing) {
            const ggml_context_ptr weights = new_context();
            std::array<ggml_tensor*, 3> matrices{};
            for (auto& matrix : matrices) matrix = ggml_new_tensor_2d(weights.get(), GGML_TYPE_F32, width, width);
            a.allocations_before_failure = failing;
            ASSERT_EQ(ggml_backend_alloc_ctx_tensors_from_buft(weights.get(), type), nullptr);
            const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(weights.get(), type));
            EXPECT_EQ(ggml_backend_buffer_get_size(buffer.get()), 3 * ggml_nbytes(matrices[0]));
            ggml_backend_buffer_clear(buffer.get(), 0);
            fill(matrices[1], 7);
            for (int i = 0; i < 3; ++i) EXPECT_THAT(values_of(matrices[i]), Each(i == 1 ? 7 : 0));
        }
    }
}

TEST_F(Devices, NothingLeaksWhenADevicesNthAllocationFails) {
    for (FakeGpu* gpu : {&a, &b}) {
        int failing = 0;
        for (bool reached = true; reached; ++failing) {
            start();
            ggml_tensor* x = input();
            ggml_tensor* y = two_layers(x);
            const ggml_context_ptr weights = new_context();
            for (int i = 0; i < 3; ++i) ggml_new_tensor_2d(weights.get(), GGML_TYPE_F32, width, width);
            gpu->largest_allocation = 40'000;
            gpu->allocations_before_failure = failing;
            const auto succeeds_by_retrying = [&](const auto& attempt) {
                const size_t held = a.living_bytes() + b.living_bytes();
                if (attempt()) return true;
                EXPECT_THAT(tenon_last_error(), ::testing::ContainsRegex(format("{}: .* [0-9]+ bytes", gpu->name())));
                EXPECT_EQ(a.living_bytes() + b.living_bytes(), held);
                return attempt();
            };
            ASSERT_TRUE(succeeds_by_retrying([&] {
                return buffers.emplace_back(ggml_backend_alloc_ctx_tensors(weights.get(), gpu->backend())) != nullptr;
            }));
            ASSERT_TRUE(succeeds_by_retrying([&] { return allocate(); }));
            reached = std::exchange(gpu->allocations_before_failure, -1) < 0;
            fill(x, 0.5F);
            compute();
            EXPECT_THAT(values_of(y), Each(::testing::Truly([](float value) { return std::isfinite(value); })));
        }
        EXPECT_EQ(failing, 5);
    }
    start();
    EXPECT_EQ(a.living_bytes() + b.living_bytes(), 0);
}

TEST_F(Devices, ADeviceWithOnlyThePlannedBytesFillsItsCache) {
    constexpr int64_t cells = 64;
    const ggml_context_ptr kept = new_context();
    ggml_tensor* const cache = ggml_new_tensor_2d(kept.get(), GGML_TYPE_F32, width, cells);
    const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(kept.get(), a.backend()));
    ggml_tensor* x = nullptr;
    const auto attend = [&](int64_t first, int64_t tokens) {
        ggml_backend_sched_reset(scheduler.get());
        ggml_reset(ctx());
        graph = ggml_new_graph(ctx());
        x = input(tokens);
        ggml_tensor* const fresh = ggml_view_2d(ctx(), cache, width, tokens, cache->nb[1], first * cache->nb[1]);
        ggml_build_forward_expand(graph, ggml_cpy(ctx(), x, fresh));
        ggml_tensor* const seen = ggml_view_2d(ctx(), cache, width, first + tokens, cache->nb[1], 0);
        ggml_tensor* const shares = ggml_soft_max_ext(ctx(), ggml_mul_mat(ctx(), seen, x), nullptr, 0, 0);
        return output(ggml_mul_mat(ctx(), ggml_cont(ctx(), ggml_transpose(ctx(), seen)), shares));
    };
    std::array<size_t, 3> planned{};
    attend(cells - 8, 8);
    ggml_backend_sched_reserve_size(scheduler.get(), graph, planned.data());
    ASSERT_TRUE(ggml_backend_sched_reserve(scheduler.get(), graph));
    EXPECT_EQ(a.living_bytes(), ggml_nbytes(cache) + planned[0]);

    a.allocations_before_failure = 0;
    float sum = 0;
    for (int64_t filled = 0, tokens = 8; filled < cells; filled += tokens, tokens = filled < 24 ? 8 : 1) {
        ggml_tensor* const mean = attend(filled, tokens);
        run(x, static_cast<float>(filled));
        sum += static_cast<float>(filled * tokens);
        ASSERT_THAT(values_of(mean), Each(::testing::FloatNear(sum / static_cast<float>(filled + tokens), 1e-3F)));
    }
}

TEST_F(Devices, AStopLeavesAtMostTwoPiecesQueuedAndNoCallbackMeansNoPieces) {
    // Its products are skipped, so that they can be large.
    a.faulty = true;
    ggml_tensor* const square = ggml_new_tensor_2d(ctx(), GGML_TYPE_F32, 2048, 2048);
    for (int i = 0; i < 12; ++i) {
        ggml_tensor* const columns = ggml_view_2d(ctx(), square, 2048, 2048 - i, square->nb[1], 0);
        ggml_tensor* const product = ggml_mul_mat(ctx(), square, columns);
        ggml_build_forward_expand(graph, on(a, ggml_cont(ctx(), ggml_view_1d(ctx(), on(a, product), 1, 0))));
    }
    buffers.emplace_back(ggml_backend_buft_alloc_buffer(a.buffer_type(), ggml_nbytes(square)));
    ggml_backend_tensor_alloc(buffers[0].get(), square, ggml_backend_buffer_get_base(buffers[0].get()));
    compute();
    EXPECT_THAT(std::exchange(events, {}), ElementsAre("A queues", "A works"));

    a.backend()->abort_callback = [](void* seen) { return static_cast<decltype(events)*>(seen)->size() > 2; };
    a.backend()->abort_callback_data = &events;
    EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_ABORTED);
    EXPECT_THAT(events, ElementsAre("A queues", "A queues", "A works", "A works"));
}

TEST_F(Devices, AsynchronousWorkIsWaitedForByEventsAndBeforeItsMemoryGoes) {
    ggml_tensor* x = input();
    two_layers(x);
    run(x, 1);
    const auto launch = [&] {
        ASSERT_EQ(ggml_backend_sched_graph_compute_async(scheduler.get(), graph), GGML_STATUS_SUCCESS);
        ASSERT_FALSE(b.is_idle());
    };
    launch();
    ggml_backend_sched_synchronize(scheduler.get());
    EXPECT_TRUE(b.is_idle());

    launch();
    const ggml_backend_event_ptr event(ggml_backend_event_new(b.backend()->device));
    ggml_backend_event_record(event.get(), b.backend());
    ggml_backend_event_wait(b.backend(), event.get());
    EXPECT_FALSE(b.is_idle());
    ggml_backend_event_wait(a.backend(), event.get());
    EXPECT_TRUE(b.is_idle());

    launch();
    scheduler.reset();
    EXPECT_TRUE(b.is_idle());
}

TEST_F(Devices, AFallbackIsExplainedOnceIfAsked) {
    a.refused = b.refused = {ir::OpIdOf<ir::Unary>::value};
    ggml_tensor* x = input();
    output(ggml_relu(ctx(), ggml_set_name(ggml_relu(ctx(), x), "gate")));
    setenv("TENON_SHOW_FALLBACKS", "1", 1);
    ::testing::internal::CaptureStderr();
    run(x, 1);
    unsetenv("TENON_SHOW_FALLBACKS");
    EXPECT_EQ(::testing::internal::GetCapturedStderr(),
              "unary: A cannot compute 'gate' f32[96, 3] from 'x' f32[96, 3], so Reference does\n");
}

TEST_F(Devices, TheGraphAllocatorPutsTensorsInTheChosenBuffers) {
    std::array types{a.buffer_type(), ggml_backend_cpu_buffer_type(), a.buffer_type()};
    const ggml_gallocr_ptr allocator(ggml_gallocr_new_n(types.data(), 3));
    ggml_tensor* x = input();
    ggml_tensor* y = output(ggml_scale(ctx(), x, 2));
    const int node_id = 2;
    for (const int leaf_id : {1, 0}) {
        ASSERT_TRUE(ggml_gallocr_reserve_n(allocator.get(), graph, &node_id, &leaf_id));
        ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph));
        if (leaf_id == 0) break;
        fill(x, 4);
        for (const int id : {0, 1, 2}) {
            EXPECT_EQ(ggml_gallocr_get_buffer_size(allocator.get(), id), id < 2 ? ggml_nbytes(x) : 0);
        }
        EXPECT_EQ(ggml_backend_graph_compute(a.backend(), graph), GGML_STATUS_FAILED);
        EXPECT_THAT(tenon_last_error(), HasSubstr("A cannot reach 'x' f32[96, 3], which is in CPU"));
    }
    ASSERT_EQ(ggml_backend_graph_compute(a.backend(), graph), GGML_STATUS_SUCCESS);
    EXPECT_THAT(values_of(y), Each(8));
}

TEST_F(Devices, TheSelfCheckFindsAFaultyKernel) {
    EXPECT_NO_THROW(runtime::check_device(a, reference::device()));
    a.faulty = true;
    EXPECT_THAT([&] { runtime::check_device(a, reference::device()); },
                ::testing::ThrowsMessage<Error>(HasSubstr("its mul_mat of q8_0[4352, 8] is off by")));
}

}  // namespace
}  // namespace tenon::testing
