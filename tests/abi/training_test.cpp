#include <gmock/gmock.h>

#include <numeric>

#include "abi/fixture.h"
#include "ggml-opt.h"

namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

class Training : public ClientTest {
protected:
    Training() {
        ggml_backend_t backend = cpu.get();
        scheduler.reset(ggml_backend_sched_new(&backend, nullptr, 1, GGML_DEFAULT_GRAPH_SIZE, false, false));
        ggml_set_param(weight);
        write(weight, {1});
    }

    ggml_cgraph* graph_of_loss(ggml_tensor* terms) {
        ggml_tensor* const loss = ggml_sum(ctx, terms);
        ggml_set_loss(loss);
        ggml_cgraph* const graph = ggml_new_graph_custom(ctx, 512, true);
        ggml_build_forward_expand(graph, loss);
        return graph;
    }

    /// Of weight * x, with a rate of 1/2.
    ggml_opt_params sgd_of_sum(int32_t period) {
        ggml_opt_params params = ggml_opt_default_params(scheduler.get(), GGML_OPT_LOSS_TYPE_SUM);
        params.optimizer = GGML_OPT_OPTIMIZER_TYPE_SGD;
        params.opt_period = period;
        params.get_opt_pars = [](void*) { return ggml_opt_optimizer_params{.adamw = {}, .sgd = {0.5F, 0}}; };
        return params;
    }

    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
    ggml_backend_sched_ptr scheduler;
    ggml_context* ctx = no_alloc_context();
    ggml_context* stored = no_alloc_context();
    ggml_tensor* weight = floats(stored, 1, 1, "weight");
    ggml_tensor* x = floats(stored, 1, 1, "x");
    ggml_backend_buffer_ptr buffer{ggml_backend_alloc_ctx_tensors(stored, cpu.get())};
};

using Optimizer = std::unique_ptr<ggml_opt_context, decltype(&ggml_opt_free)>;
using Dataset = std::unique_ptr<ggml_opt_dataset, decltype(&ggml_opt_dataset_free)>;

TEST_F(Training, AnAccumulatorSumsGradientsUntilTheGraphIsReset) {
    ggml_cgraph* const forward = graph_of_loss(ggml_mul(ctx, weight, x));
    std::vector<ggml_tensor*> accumulators(ggml_graph_n_nodes(forward));
    ASSERT_EQ(ggml_graph_node(forward, 0), weight);
    accumulators[0] = floats(ctx, 1);
    ggml_build_backward_expand(ctx, forward, accumulators.data());
    ggml_cgraph* const graph = ggml_graph_dup(ctx, forward, false);
    const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(ctx, cpu.get()));
    EXPECT_EQ(ggml_graph_get_grad_acc(graph, weight), accumulators[0]);
    EXPECT_EQ(ggml_graph_get_grad(graph, x), nullptr);

    write(x, {3});
    for (int round = 0; round < 2; ++round) {
        ggml_graph_reset(graph);
        for (int run = 0; run < 2; ++run) ggml_backend_graph_compute(cpu.get(), graph);
        EXPECT_THAT(read(ggml_graph_get_grad(graph, weight)), ElementsAre(6));
    }
}

TEST_F(Training, AGradientThatCannotBeTakenNamesTheCauseAndChangesNothing) {
    const auto refused = [&](ggml_tensor* terms, const char* cause) {
        ggml_cgraph* const graph = graph_of_loss(terms);
        const std::pair before(ggml_graph_n_nodes(graph), ggml_used_mem(ctx));
        ggml_build_backward_expand(ctx, graph, nullptr);
        EXPECT_TRUE(raised(cause));
        EXPECT_EQ(std::pair(ggml_graph_n_nodes(graph), ggml_used_mem(ctx)), before);
    };
    refused(ggml_sqr(ctx, x), "does not depend on any tensor that ggml_set_param has marked");
    refused(ggml_upscale(ctx, weight, 2, GGML_SCALE_MODE_BILINEAR), "UPSCALE: there is no rule");
    refused(ggml_cross_entropy_loss(ctx, x, weight), "no rule for its source 'weight'");
    refused(ggml_scale_inplace(ctx, weight, 2), "writes over a parameter");
    refused(ggml_sqr_inplace(ctx, ggml_sin(ctx, weight)), "SQR writes over values that are still needed");
}

TEST_F(Training, RecomputingGivesTheSameGradientWithinTheBudget) {
    constexpr int64_t length = 4096;
    constexpr size_t layer_bytes = length * sizeof(float);
    const auto gradient_and_bytes = [&](size_t budget) {
        ggml_tensor* y = ggml_repeat_4d(ctx, weight, length, 1, 1, 1);
        for (int layer = 0; layer < 64; ++layer) y = ggml_sin(ctx, ggml_reshape_2d(ctx, y, 64, 64));
        ggml_cgraph* const graph = graph_of_loss(y);
        const int forward_nodes = ggml_graph_n_nodes(graph);
        EXPECT_TRUE(tenon_build_backward_from(ctx, graph, ggml_graph_node(graph, -1), x));
        EXPECT_TRUE(tenon_graph_recompute(ctx, graph, forward_nodes, budget));
        size_t bytes = 0;
        ggml_backend_sched_reserve_size(scheduler.get(), graph, &bytes);
        EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS);
        return std::tuple(read(ggml_graph_get_grad(graph, weight)), bytes, ggml_graph_n_nodes(graph));
    };
    write(x, {1});
    const auto [kept, kept_bytes, kept_nodes] = gradient_and_bytes(SIZE_MAX);
    const auto [some, some_bytes, some_nodes] = gradient_and_bytes(45 * layer_bytes);
    const auto [least, least_bytes, least_nodes] = gradient_and_bytes(0);
    EXPECT_EQ(some, kept);
    EXPECT_EQ(least, kept);
    EXPECT_GE(kept_bytes, 64 * layer_bytes);
    EXPECT_LE(some_bytes, 45 * layer_bytes);
    EXPECT_LE(least_bytes, 20 * layer_bytes);
    EXPECT_LT(some_nodes - kept_nodes, (least_nodes - kept_nodes) * 2 / 3);
}

TEST_F(Training, AStepTakesTheGradientsOfItsOwnBatchesAlone) {
    for (const bool is_static : {true, false}) {
        write(weight, {1});
        ggml_opt_params params = sgd_of_sum(2);
        if (is_static)
            std::tie(params.ctx_compute, params.inputs, params.outputs) = std::tuple(ctx, x, ggml_mul(ctx, weight, x));
        const Optimizer optimizer(ggml_opt_init(params), ggml_opt_free);
        std::vector<float> weights;
        for (const float input : {1.0F, 2.0F, 100.0F, 3.0F, 100.0F, 4.0F}) {
            if (!is_static) {
                ggml_tensor* const y = ggml_mul(ctx, weight, x);
                ggml_cgraph* const graph = ggml_new_graph_custom(ctx, 8, false);
                ggml_build_forward_expand(graph, y);
                ggml_opt_prepare_alloc(optimizer.get(), ctx, graph, x, y);
            }
            ggml_opt_alloc(optimizer.get(), input != 100);
            write(x, {input});
            ggml_opt_eval(optimizer.get(), nullptr);
            weights.push_back(read(weight)[0]);
        }
        EXPECT_THAT(weights, ElementsAre(1, -0.5, -0.5, -0.5, -0.5, -4));
    }
}

TEST_F(Training, FittingFindsASlopeAndLeavesTheClientsGraphUnplanned) {
    const Dataset points(ggml_opt_dataset_init(GGML_TYPE_F32, GGML_TYPE_F32, 1, 1, 4, 1), ggml_opt_dataset_free);
    write(ggml_opt_dataset_data(points.get()), {1, -1, 0.5F, 0});
    write(ggml_opt_dataset_labels(points.get()), {3, -3, 1.5F, 0});
    ggml_tensor* const y = ggml_mul(ctx, weight, x);
    ggml_opt_fit(scheduler.get(), ctx, x, y, points.get(), GGML_OPT_LOSS_TYPE_MEAN_SQUARED_ERROR,
                 GGML_OPT_OPTIMIZER_TYPE_SGD, sgd_of_sum(1).get_opt_pars, 20, 2, 0, true);
    EXPECT_THAT(read(weight), ElementsAre(FloatNear(3, 1e-5F)));
    EXPECT_EQ(y->data, nullptr);
}

TEST_F(Training, ShufflingKeepsShardsWholeAndLeavesTheHeldOutInPlace) {
    const Dataset points(ggml_opt_dataset_init(GGML_TYPE_F32, GGML_TYPE_F32, 1, 0, 40, 2), ggml_opt_dataset_free);
    std::vector<float> values(40);
    std::iota(values.begin(), values.end(), 0.0F);
    write(ggml_opt_dataset_data(points.get()), values);
    const Optimizer optimizer(ggml_opt_init(sgd_of_sum(1)), ggml_opt_free);
    ggml_opt_dataset_shuffle(optimizer.get(), points.get(), 30);
    std::vector<float> batch(40);
    ggml_opt_dataset_get_batch_host(points.get(), batch.data(), 40 * sizeof(float), nullptr, 0);
    EXPECT_NE(batch, values);
    for (size_t i = 0; i < batch.size(); i += 2) EXPECT_EQ(batch[i + 1], batch[i] + 1);
    std::sort(batch.begin(), batch.begin() + 30);
    EXPECT_THAT(batch, Pointwise(testing::Eq(), values));

    ggml_opt_dataset_get_batch_host(points.get(), batch.data(), 40 * sizeof(float), nullptr, 1);
    EXPECT_TRUE(raised("has 1 batches"));
}

}  // namespace
