// Random graphs with views, writes in place and outputs, by every route from the C API to a kernel.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "device/sharded_memory.h"
#include "fake_gpu.h"
#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "ir/ops.h"
#include "support/seeds.h"
#include "tenon.h"

namespace tenon::testing {
namespace {

constexpr int64_t width = 96;

using Values = std::vector<float>;
using BufferTypes = std::array<ggml_backend_buffer_type_t, 4>;

void randomise(ggml_tensor* tensor, uint32_t seed) {
    std::minstd_rand random(seed + 1);
    Values values(ggml_nelements(tensor));
    for (float& value : values) value = std::uniform_real_distribution(-0.17F, 0.17F)(random);
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

void append(Values& values, const ggml_tensor* tensor) {
    for (int64_t row = 0; row < tensor->ne[1]; ++row) {
        values.resize(values.size() + tensor->ne[0]);
        ggml_backend_tensor_get(tensor, &*(values.end() - tensor->ne[0]), row * tensor->nb[1], tensor->ne[0] * 4);
    }
}

/// The same for a seed, wherever its weights and caches are put. The last of `homes` is only for matrices.
class RandomGraph {
public:
    RandomGraph(ggml_context* context, uint32_t seed, const BufferTypes& homes)
        : ctx_(context),
          random_(seed),
          homes_(homes),
          rows_(seed % 32 == 31 ? 120
                : seed % 4 == 3 ? 20
                                : 3) {
        ggml_reset(ctx_);
        graph = ggml_new_graph(ctx_);
        input_ = ggml_new_tensor_2d(ctx_, GGML_TYPE_F32, width, rows_);
        ggml_set_input(input_);
        ggml_build_forward_expand(graph, input_);
        std::vector<int32_t> order(rows_);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random_);
        order_ = place(ggml_new_tensor_1d(ctx_, GGML_TYPE_I32, rows_), 3);
        ggml_backend_tensor_set(order_, order.data(), 0, ggml_nbytes(order_));

        kept_ = {stored(rows_), stored(rows_)};
        results_ = {kept_[0], kept_[1], input_};
        for (int i = 0; i < 30; ++i) {
            ggml_tensor* const node = next_node();
            ggml_build_forward_expand(graph, node);
            if (node->ne[0] == width) results_.push_back(node);
            if (below(8) == 0) keep(below(2) == 0 ? results_.back() : window(results_.back()));
        }
        keep(results_.back());
    }

    /// What the client can read after each of three runs: with an input, with the same again, and with another.
    template <class Compute>
    Values run(Compute compute) const {
        Values seen;
        for (const uint32_t round : {1, 1, 2}) {
            randomise(input_, round);
            EXPECT_EQ(compute(graph), GGML_STATUS_SUCCESS) << tenon_last_error();
            for (const ggml_tensor* tensor : kept_) append(seen, tensor);
        }
        return seen;
    }

    ggml_cgraph* graph;

private:
    size_t below(size_t count) { return random_() % count; }

    ggml_tensor* place(ggml_tensor* tensor, size_t choices) {
        ggml_backend_buffer_t buffer =
            buffers_.emplace_back(ggml_backend_buft_alloc_buffer(homes_[below(choices)], ggml_nbytes(tensor))).get();
        EXPECT_EQ(ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer)), GGML_STATUS_SUCCESS);
        return tensor;
    }

    ggml_tensor* stored(int64_t rows, size_t choices = 3) {
        ggml_tensor* const tensor = place(ggml_new_tensor_2d(ctx_, GGML_TYPE_F32, width, rows), choices);
        randomise(tensor, buffers_.size());
        return tensor;
    }

    void keep(ggml_tensor* node) {
        ggml_set_output(node);
        ggml_build_forward_expand(graph, node);
        kept_.push_back(node);
    }

    ggml_tensor* pick() { return results_[below(4) == 0 ? below(2) : results_.size() - 1 - below(3)]; }
    ggml_tensor* window(ggml_tensor* x) { return ggml_view_2d(ctx_, x, 16, 2, x->nb[1], below(width) * 4); }
    ggml_tensor* product(ggml_tensor* x) { return ggml_mul_mat(ctx_, stored(width, 4), x); }
    ggml_tensor* normed(ggml_tensor* x) { return ggml_mul(ctx_, ggml_rms_norm(ctx_, x, 0.01F), stored(1)); }
    ggml_tensor* transposed(ggml_tensor* x) { return ggml_cont(ctx_, ggml_transpose(ctx_, x)); }
    ggml_tensor* at_once(ggml_tensor* node) const {
        ggml_build_forward_expand(graph, node);
        return node;
    }

    /// Perhaps with a write to one of its operands in the middle, which a fused step must not move past.
    ggml_tensor* attention(ggml_tensor* queries, ggml_tensor* keys) {
        ggml_tensor* const scores = at_once(ggml_mul_mat(ctx_, keys, queries));
        if (below(3) == 0) at_once(ggml_scale_inplace(ctx_, window(below(2) == 0 ? keys : queries), 0.5F));
        ggml_tensor* const weights = ggml_soft_max_ext(ctx_, scores, nullptr, 0.1F, 0);
        return ggml_mul_mat(ctx_, transposed(pick()), weights);
    }

    ggml_tensor* gated(ggml_tensor* x) {
        ggml_tensor* const gate = at_once(product(x));
        if (below(3) == 0) at_once(ggml_scale_inplace(ctx_, window(below(2) == 0 ? x : gate), -0.5F));
        ggml_tensor* const value = product(x);
        if (below(4) == 0) results_.push_back(gate);
        if (below(2) == 0) return ggml_swiglu_split(ctx_, gate, value);
        return ggml_mul(ctx_, ggml_silu(ctx_, gate), value);
    }

    static void subtract(ggml_tensor* to, const ggml_tensor* x, const ggml_tensor* y, int part, int parts, void*) {
        const auto data = [](const ggml_tensor* tensor) { return static_cast<float*>(tensor->data); };
        for (int64_t i = part; i < ggml_nelements(x); i += parts) data(to)[i] = data(x)[i] - data(y)[i];
    }

    ggml_tensor* next_node() {
        ggml_tensor* const p = pick();
        ggml_tensor* const q = pick();
        switch (below(17)) {
            case 0: return normed(p);
            case 1: return product(p);
            case 2: return ggml_add(ctx_, product(normed(p)), q);
            case 3: return ggml_add_inplace(ctx_, product(p), q);
            case 4: return ggml_add_inplace(ctx_, q, product(p));
            case 5: return gated(below(2) == 0 ? normed(p) : ggml_tanh(ctx_, p));
            case 6: return ggml_add_inplace(ctx_, p, q);
            case 7: return ggml_scale_inplace(ctx_, window(p), -0.5F);
            case 8: {
                ggml_tensor* const patch = ggml_tanh(ctx_, ggml_cont(ctx_, window(p)));
                return ggml_cpy(ctx_, patch, window(q));
            }
            case 9: return ggml_cpy(ctx_, ggml_tanh(ctx_, p), q);
            case 10:
                return (below(2) == 0 ? ggml_map_custom2 : ggml_map_custom2_inplace)(ctx_, p, q, subtract,
                                                                                     GGML_N_TASKS_MAX, nullptr);
            case 11: return attention(ggml_tanh(ctx_, p), q);
            case 12: return ggml_set_rows(ctx_, q, ggml_tanh(ctx_, p), order_);
            case 13: return ggml_get_rows(ctx_, p, order_);
            case 14: return ggml_reshape_2d(ctx_, transposed(p), width, rows_);
            case 15: return ggml_mul_inplace(ctx_, ggml_rms_norm_inplace(ctx_, p, 0.01F), stored(1));
            default: return ggml_sub(ctx_, p, ggml_view_1d(ctx_, q, width, below(width) * 4));
        }
    }

    ggml_context* ctx_;
    std::mt19937 random_;
    BufferTypes homes_;
    int64_t rows_;
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_tensor *input_, *order_;
    std::vector<ggml_tensor*> results_, kept_;
};

/// The back ends, the allocator and the schedulers last from seed to seed, as do the tensors' addresses, so that
/// whatever they have cached is stale.
class RandomGraphs : public ::testing::Test {
protected:
    RandomGraphs() {
        setenv("TENON_OVERSUBSCRIBE", "1", 1);
        setenv("TENON_CHECK", "plans", 1);
    }

    static ggml_backend_sched_ptr new_scheduler(std::vector<ggml_backend_t> backends) {
        return ggml_backend_sched_ptr(
            ggml_backend_sched_new(backends.data(), nullptr, static_cast<int>(backends.size()), 2048, false, true));
    }

    RandomGraph on_host(uint32_t seed) const {
        BufferTypes homes{};
        homes.fill(ggml_backend_cpu_buffer_type());
        return {context.get(), seed, homes};
    }

    static Values direct(const RandomGraph& made, ggml_backend_t backend) {
        return made.run([&](ggml_cgraph* graph) { return ggml_backend_graph_compute(backend, graph); });
    }

    /// Every tensor has bytes of its own, so no plan is involved.
    Values unplanned(uint32_t seed, ggml_backend_t backend) const {
        const RandomGraph made = on_host(seed);
        const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(context.get(), backend));
        return direct(made, backend);
    }

    Values allocated(uint32_t seed) const {
        const RandomGraph made = on_host(seed);
        EXPECT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), made.graph));
        return direct(made, cpu.get());
    }

    /// An observer adds what it sees of the products to `observed`.
    static Values scheduled(const RandomGraph& made, ggml_backend_sched_t scheduler, Values* observed = nullptr) {
        const ggml_backend_sched_eval_callback observer = [](ggml_tensor* node, bool ask, void* list) {
            if (ask) return node->op == GGML_OP_MUL_MAT;
            for (const ggml_tensor* tensor : {node, node->src[1]}) append(*static_cast<Values*>(list), tensor);
            return true;
        };
        ggml_backend_sched_set_eval_callback(scheduler, observed != nullptr ? observer : nullptr, observed);
        EXPECT_TRUE(ggml_backend_sched_alloc_graph(scheduler, made.graph)) << tenon_last_error();
        Values seen = made.run([&](ggml_cgraph* graph) { return ggml_backend_sched_graph_compute(scheduler, graph); });
        ggml_backend_sched_reset(scheduler);
        return seen;
    }

    Values across_devices(uint32_t seed, ggml_backend_t host, Values* observed = nullptr) const {
        std::vector<std::string> events;
        FakeGpu a("A", events);
        FakeGpu b("B", events);
        a.has_copy_engine = true;
        b.refused = {ir::OpIdOf<ir::Unary>::value, ir::OpIdOf<ir::Scale>::value};
        const device::ShardedMemoryKind split_kind(a, {{&a, 1}, {&b, 2}});
        ggml_backend_buffer_type split{&split_kind, a.backend()->device, split_kind.name()};
        const RandomGraph made(context.get(), seed,
                               {ggml_backend_cpu_buffer_type(), a.buffer_type(), b.buffer_type(), &split});
        const std::vector backends{a.backend(), b.backend(), host};
        const ggml_backend_sched_ptr scheduler = new_scheduler(backends);
        std::mt19937 random(seed);
        for (int i = 0; i < ggml_graph_n_nodes(made.graph); ++i) {
            const size_t choice = random() % 8;
            if (choice >= backends.size()) continue;
            ggml_backend_sched_set_tensor_backend(scheduler.get(), ggml_graph_node(made.graph, i), backends[choice]);
        }
        return scheduled(made, scheduler.get(), observed);
    }

    /// Any division of any tensor: none, or along either axis in up to three segments, with some shares empty.
    static ggml_backend_meta_split_state any_split(const ggml_tensor* tensor, void* generator) {
        auto& random = *static_cast<std::mt19937*>(generator);
        const uint32_t axis = random() % 3;
        ggml_backend_meta_split_state state{GGML_BACKEND_SPLIT_AXIS_MIRRORED, {}, 1};
        if (axis == 2) return state;
        state.axis = static_cast<ggml_backend_meta_split_axis>(axis);
        // Equal shares recur, so that neighbouring ops often agree.
        const bool is_even = random() % 3 != 0;
        state.n_segments = is_even ? 1 : 1 + random() % 3;
        int64_t left = tensor->ne[axis];
        for (uint32_t share = 0; share < 3 * state.n_segments; ++share) {
            const auto length = is_even ? tensor->ne[axis] / 3 : static_cast<int64_t>(random() % (left / 2 + 1));
            left -= state.ne[share] = share + 1 < 3 * state.n_segments ? length : left;
        }
        return state;
    }

    /// Nothing if the graph has a custom op that writes into a divided tensor, which is refused.
    std::optional<Values> on_meta_device(uint32_t seed, Values* observed) const {
        std::vector<std::string> events;
        FakeGpu a("A", events);
        FakeGpu b("B", events);
        FakeGpu c("C", events);
        b.refused = {ir::OpIdOf<ir::Scale>::value};
        std::array members{a.backend()->device, b.backend()->device, c.backend()->device};
        std::mt19937 random(seed);
        ggml_backend_dev_t device = ggml_backend_meta_device(members.data(), members.size(), any_split, &random);
        const ggml_backend_ptr meta(ggml_backend_dev_init(device, nullptr));
        ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
        const RandomGraph made(context.get(), seed,
                               {seed % 2 == 0 ? ggml_backend_cpu_buffer_type() : type, type, type, type});
        for (int i = 0; i < ggml_graph_n_nodes(made.graph); ++i) {
            const ggml_tensor* const node = ggml_graph_node(made.graph, i);
            const bool is_stored = node->view_src != nullptr && node->view_src->buffer != nullptr;
            if (node->op == GGML_OP_MAP_CUSTOM2 && is_stored) return {};
        }
        return scheduled(made, new_scheduler({meta.get(), reference.get()}).get(), observed);
    }

    /// The CPU's sums are narrower than the reference's, and that is all.
    static bool close(const Values& actual, const Values& expected) {
        double error = 0;
        double size = 0;
        for (size_t i = 0; i < expected.size(); ++i) {
            error += std::pow(actual.at(i) - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        return error <= 1e-8 * size;
    }

    ggml_context_ptr context{ggml_init({1 << 20, nullptr, true})};
    ggml_backend_ptr reference{ggml_backend_init_by_name("Reference", nullptr)};
    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
    ggml_gallocr_ptr allocator{ggml_gallocr_new(ggml_backend_cpu_buffer_type())};
    ggml_backend_sched_ptr reference_scheduler = new_scheduler({reference.get()});
    ggml_backend_sched_ptr cpu_scheduler = new_scheduler({cpu.get()});
};

TEST_F(RandomGraphs, GiveTheReferencesResultsWhenFusedPlannedCachedAndThreaded) {
    for (const uint32_t seed : seeds(64)) {
        SCOPED_TRACE(format("TENON_FIRST_SEED={}", seed));
        ggml_backend_cpu_set_n_threads(cpu.get(), 1);
        const Values alone = scheduled(on_host(seed), cpu_scheduler.get());
        const Values expected = unplanned(seed, reference.get());
        ASSERT_TRUE(close(alone, expected));
        ggml_backend_cpu_set_n_threads(cpu.get(), 3);
        ASSERT_TRUE(scheduled(on_host(seed), cpu_scheduler.get()) == alone);
        ASSERT_TRUE(close(allocated(seed), expected));
        ASSERT_TRUE(close(unplanned(seed, cpu.get()), expected));
    }
}

TEST_F(RandomGraphs, GiveTheReferencesResultsAcrossDevices) {
    ggml_backend_cpu_set_n_threads(cpu.get(), 2);
    for (const uint32_t seed : seeds(120)) {
        SCOPED_TRACE(format("TENON_FIRST_SEED={}", seed));
        const Values expected = unplanned(seed, reference.get());
        setenv("TENON_CHECK", seed % 5 == 0 ? "1" : "plans", 1);
        if (seed % 3 == 0) {
            ASSERT_TRUE(close(across_devices(seed, cpu.get()), expected));
        } else if (seed % 3 == 1) {
            ASSERT_TRUE(across_devices(seed, reference.get()) == expected);
        } else {
            Values seen_on_one;
            Values seen_on_three;
            ASSERT_TRUE(scheduled(on_host(seed), reference_scheduler.get(), &seen_on_one) == expected);
            ASSERT_TRUE(across_devices(seed, reference.get(), &seen_on_three) == expected);
            ASSERT_TRUE(seen_on_three == seen_on_one);
        }
    }
}

TEST_F(RandomGraphs, GiveTheReferencesResultsHoweverTheirTensorsAreDivided) {
    int ran = 0;
    for (const uint32_t seed : seeds(150)) {
        SCOPED_TRACE(format("TENON_FIRST_SEED={}", seed));
        Values seen_on_one;
        Values seen_divided;
        const bool observes = seed % 3 == 0;
        const Values expected = scheduled(on_host(seed), reference_scheduler.get(), observes ? &seen_on_one : nullptr);
        const std::optional<Values> divided = on_meta_device(seed, observes ? &seen_divided : nullptr);
        if (!divided) continue;
        ASSERT_TRUE(close(*divided, expected));
        ASSERT_TRUE(close(seen_divided, seen_on_one));
        ++ran;
    }
    EXPECT_GT(ran, 0);
}

}  // namespace
}  // namespace tenon::testing
