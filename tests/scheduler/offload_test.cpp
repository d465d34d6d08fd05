// Weights in host memory that are sent to a device for a large batch.

#include <random>

#include "fake_gpu.h"
#include "fixture.h"

namespace tenon::testing {
namespace {

constexpr int64_t width = 160;
constexpr int64_t experts = 16;
constexpr size_t matrix_bytes = width * width * sizeof(float);

struct Outcome {
    std::vector<float> values;
    bool on_device;
    size_t uploaded_bytes;
    size_t arena_bytes;
};

class Offload : public ::testing::Test {
protected:
    Offload() {
        setenv("TENON_CHECK", "plans", 1);
        ggml_backend_buffer_set_usage(buffer_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        randomise(stack);
    }
    ~Offload() override { unsetenv("TENON_CHECK"); }

    static void randomise(ggml_tensor* tensor) {
        std::minstd_rand random(ggml_nelements(tensor));
        std::vector<float> values(ggml_nelements(tensor));
        for (float& value : values) value = std::uniform_real_distribution(-0.1F, 0.1F)(random);
        ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
    }

    /// `build(context, x, ids)` gives a product. Each token chooses two of the experts 3, 4 and 11.
    template <class Build>
    Outcome run(int64_t tokens, bool offloads, Build build) {
        const ggml_context_ptr context(ggml_init({1 << 20, nullptr, true}));
        std::array backends{gpu.backend(), host_.get()};
        const ggml_backend_sched_ptr scheduler(
            ggml_backend_sched_new(backends.data(), nullptr, 2, 2048, false, offloads));
        ggml_tensor* x = ggml_new_tensor_3d(context.get(), GGML_TYPE_F32, width, 1, tokens);
        ggml_tensor* ids = ggml_new_tensor_2d(context.get(), GGML_TYPE_I32, 2, tokens);
        ggml_tensor* product = build(context.get(), x, ids);
        ggml_cgraph* graph = ggml_new_graph(context.get());
        for (ggml_tensor* root : {ids, product}) ggml_build_forward_expand(graph, root);
        EXPECT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), graph));
        randomise(x);
        std::vector<int32_t> choices(2 * tokens);
        for (size_t i = 0; i < choices.size(); ++i) choices[i] = std::array{3, 4, 11}[i % 3];
        ggml_backend_tensor_set(ids, choices.data(), 0, ggml_nbytes(ids));

        gpu.uploaded_bytes = 0;
        EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS);
        std::vector<float> values(ggml_nelements(product));
        ggml_backend_tensor_get(product, values.data(), 0, ggml_nbytes(product));
        return {values, ggml_backend_sched_get_tensor_backend(scheduler.get(), product) == gpu.backend(),
                gpu.uploaded_bytes, ggml_backend_sched_get_buffer_size(scheduler.get(), gpu.backend())};
    }

    Outcome run_experts(int64_t tokens, bool offloads) {
        return run(tokens, offloads, [&](ggml_context* context, ggml_tensor* x, ggml_tensor* ids) {
            return ggml_mul_mat_id(context, stack, x, ids);
        });
    }

    /// A chain of products, one with each matrix of the stack.
    Outcome run_layers(bool offloads) {
        return run(32, offloads, [&](ggml_context* context, ggml_tensor* x, ggml_tensor* /*ids*/) {
            x = ggml_reshape_2d(context, x, width, x->ne[2]);
            for (int64_t layer = 0; layer < experts; ++layer) {
                x = ggml_mul_mat(context,
                                 ggml_view_2d(context, stack, width, width, stack->nb[1], layer * matrix_bytes), x);
            }
            return x;
        });
    }

    ggml_context_ptr weights{ggml_init({1 << 20, nullptr, true})};
    ggml_tensor* stack = ggml_new_tensor_3d(weights.get(), GGML_TYPE_F32, width, width, experts);
    std::vector<std::string> events;
    FakeGpu gpu{"A", events};

private:
    ggml_backend_ptr host_{ggml_backend_init_by_name("Reference", nullptr)};
    ggml_backend_buffer_ptr buffer_{ggml_backend_alloc_ctx_tensors(weights.get(), host_.get())};
};

TEST_F(Offload, OnlyTheExpertsInUseAreCopied) {
    const Outcome offloaded = run_experts(64, true);
    EXPECT_TRUE(offloaded.on_device);
    EXPECT_EQ(offloaded.uploaded_bytes, 3 * matrix_bytes + 64 * (width + 2) * 4);
    EXPECT_EQ(offloaded.values, run_experts(64, false).values);
}

TEST_F(Offload, SmallBatchesAndClientsThatDeclineStayOnTheHost) {
    EXPECT_FALSE(run_experts(31, true).on_device);
    EXPECT_TRUE(run_experts(32, true).on_device);
    EXPECT_FALSE(run_experts(64, false).on_device);
}

TEST_F(Offload, ChoicesThatTheDeviceMakesComeBackFirst) {
    const auto build = [&](ggml_context* context, ggml_tensor* x, ggml_tensor* /*ids*/) {
        ggml_tensor* router = ggml_view_2d(context, stack, width, experts, stack->nb[1], 0);
        ggml_tensor* scores = ggml_mul_mat(context, router, ggml_reshape_2d(context, x, width, x->ne[2]));
        return ggml_mul_mat_id(context, stack, x, ggml_argsort_top_k(context, scores, 2));
    };
    const Outcome offloaded = run(32, true, build);
    EXPECT_TRUE(offloaded.on_device);
    EXPECT_EQ(offloaded.values, run(32, false, build).values);
}

TEST_F(Offload, LayersPassThroughTheDeviceOneAtATime) {
    const Outcome offloaded = run_layers(true);
    EXPECT_TRUE(offloaded.on_device);
    EXPECT_LT(offloaded.arena_bytes, 2 * matrix_bytes);
    EXPECT_EQ(offloaded.values, run_layers(false).values);
}

TEST_F(Offload, ACopyEngineFetchesTheNextLayerWhileOneComputes) {
    gpu.has_copy_engine = true;
    const Outcome offloaded = run_layers(true);
    EXPECT_EQ(gpu.overlapped_bytes, (experts - 1) * matrix_bytes);
    EXPECT_LT(offloaded.arena_bytes, 3 * matrix_bytes);
    EXPECT_EQ(offloaded.values, run_layers(false).values);
}

TEST_F(Offload, TheSecondProductsExpertsArriveWhileTheFirstComputes) {
    gpu.has_copy_engine = true;
    const auto build = [&](ggml_context* context, ggml_tensor* x, ggml_tensor* ids) {
        return ggml_mul_mat_id(context, stack, ggml_relu(context, ggml_mul_mat_id(context, stack, x, ids)), ids);
    };
    const Outcome offloaded = run(32, true, build);
    EXPECT_EQ(gpu.overlapped_bytes, 3 * matrix_bytes);
    EXPECT_EQ(offloaded.values, run(32, false, build).values);
}

TEST_F(Offload, AComputeBufferSpansAllocationsWhereOneCannotHoldIt) {
    gpu.has_copy_engine = true;
    gpu.largest_allocation = matrix_bytes + 1024;
    const Outcome offloaded = run_layers(true);
    EXPECT_GT(offloaded.arena_bytes, 2 * matrix_bytes);
    EXPECT_EQ(offloaded.values, run_layers(false).values);
}

}  // namespace
}  // namespace tenon::testing
