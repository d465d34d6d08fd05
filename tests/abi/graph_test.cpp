#include <fstream>
#include <iterator>

#include "abi/fixture.h"

namespace {

using Graph = ClientTest;
using Nodes = std::vector<ggml_tensor*>;

Nodes nodes_of(ggml_cgraph* graph) {
    return {ggml_graph_nodes(graph), ggml_graph_nodes(graph) + ggml_graph_n_nodes(graph)};
}

bool is_computed(const ggml_tensor* tensor) {
    return (tensor->flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

TEST_F(Graph, SourcesComeFirstAndOnlyOnce) {
    ggml_context* const ctx = context();
    ggml_tensor* const x = floats(ctx, 2);
    ggml_tensor* const shared = ggml_sqr(ctx, x);
    ggml_tensor* const right = ggml_neg(ctx, shared);
    ggml_tensor* const left = ggml_set_name(ggml_abs(ctx, shared), "left");
    ggml_tensor* const sum = ggml_add(ctx, left, right);
    ggml_cgraph* const graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, sum);
    ggml_build_forward_expand(graph, right);

    EXPECT_EQ(nodes_of(graph), (Nodes{shared, left, right, sum}));
    EXPECT_EQ(ggml_graph_get_tensor(graph, "leaf_0"), x);
    EXPECT_EQ(ggml_graph_get_tensor(graph, "left"), left);
    EXPECT_EQ(ggml_graph_get_tensor(graph, "node_2"), right);
    EXPECT_EQ(ggml_graph_node(graph, -1), sum);
    EXPECT_EQ(ggml_graph_node(graph, 4), nullptr);
    EXPECT_TRUE(raised("no node 4 in a graph of 4"));
}

TEST_F(Graph, AVeryLongChainFitsTheStackAndTheStatedOverhead) {
    constexpr int length = 200'000;
    const size_t bytes = (length + 1) * ggml_tensor_overhead() + ggml_graph_overhead_custom(length, false);
    ggml_context* const ctx = context(bytes, true);
    ggml_tensor* last = floats(ctx, 1);
    for (int i = 0; i < length; ++i) last = ggml_neg(ctx, last);
    ggml_cgraph* const graph = ggml_new_graph_custom(ctx, length, false);
    ggml_build_forward_expand(graph, last);
    EXPECT_EQ(ggml_graph_n_nodes(graph), length);
    EXPECT_EQ(ggml_used_mem(ctx), bytes);
}

TEST_F(Graph, SelectFlagsOnlyTheChosenBranchUntilAnotherIsNeeded) {
    ggml_context* const ctx = context();
    ggml_tensor* const shared = ggml_sqr(ctx, floats(ctx, 2));
    ggml_tensor* const inner = ggml_abs(ctx, shared);
    Nodes branches{ggml_neg(ctx, inner), ggml_relu(ctx, shared)};
    ggml_cgraph* const graph = ggml_new_graph(ctx);
    EXPECT_EQ(ggml_build_forward_select(graph, branches.data(), 2, 1), branches[1]);
    EXPECT_EQ(nodes_of(graph), (Nodes{shared, inner, branches[0], branches[1]}));
    EXPECT_TRUE(is_computed(shared) && is_computed(branches[1]));
    EXPECT_FALSE(is_computed(inner) || is_computed(branches[0]));

    ggml_build_forward_expand(graph, ggml_sqr(ctx, branches[0]));
    EXPECT_TRUE(is_computed(inner) && is_computed(branches[0]));
    EXPECT_EQ(ggml_graph_n_nodes(graph), 5);
}

TEST_F(Graph, OneThatOverflowsIsLeftAsItWas) {
    ggml_context* const ctx = context();
    Nodes chain{ggml_neg(ctx, floats(ctx, 1))};
    while (chain.size() < 20) chain.push_back(ggml_neg(ctx, chain.back()));
    ggml_cgraph* const graph = ggml_new_graph_custom(ctx, 3, false);
    ggml_build_forward_expand(graph, chain[0]);
    for (const int too_far : {3, 19}) {
        ggml_build_forward_expand(graph, chain[too_far]);
        EXPECT_TRUE(raised("the graph is full: it has room for 3 nodes"));
        EXPECT_EQ(nodes_of(graph), Nodes{chain[0]});
    }
    ggml_build_forward_expand(graph, chain[2]);
    EXPECT_EQ(nodes_of(graph), (Nodes{chain[0], chain[1], chain[2]}));
}

TEST_F(Graph, ACopyKnowsItsNodesAndAClearedOneForgetsThem) {
    ggml_context* const ctx = context();
    ggml_tensor* const first = ggml_neg(ctx, floats(ctx, 1));
    ggml_tensor* const second = ggml_neg(ctx, first);
    ggml_cgraph* const graph = ggml_new_graph_custom(ctx, 8, false);
    ggml_build_forward_expand(graph, first);
    ggml_cgraph* const copy = ggml_graph_dup(ctx, graph, false);
    ggml_graph_clear(graph);
    for (ggml_cgraph* each : {copy, graph}) {
        ggml_build_forward_expand(each, second);
        EXPECT_EQ(nodes_of(each), (Nodes{first, second}));
    }
    ggml_graph_cpy(graph, ggml_new_graph_custom(ctx, 1, false));
    EXPECT_TRUE(raised("cannot take 2 nodes"));
}

TEST_F(Graph, OutlivesAContextInTheCallersMemory) {
    std::vector<std::max_align_t> memory(4096);
    ggml_context* const ctx = ggml_init({memory.size() * sizeof memory[0], memory.data(), false});
    ggml_tensor* const result = ggml_sqr(ctx, ggml_new_f32(ctx, 3));
    ggml_cgraph* const graph = ggml_new_graph_custom(ctx, 8, false);
    ggml_build_forward_expand(graph, result);
    ggml_free(ctx);
    const ggml_backend_ptr backend(ggml_backend_cpu_init());
    ASSERT_EQ(ggml_backend_graph_compute(backend.get(), graph), GGML_STATUS_SUCCESS);
    EXPECT_EQ(ggml_get_f32_1d(result, 0), 9);
}

TEST_F(Graph, IsPrintedAndDrawn) {
    ggml_context* const ctx = context();
    ggml_cgraph* const graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, ggml_relu(ctx, floats(ctx, 4, 1, "a\"b")));
    ggml_graph_print(graph);
    EXPECT_TRUE(logged("node 'node_0' f32[4] = RELU('a\"b')"));

    const std::string path = testing::TempDir() + "tenon-graph-" + std::to_string(ggml_time_us()) + ".dot";
    ggml_graph_dump_dot(graph, nullptr, path.c_str());
    std::ifstream file(path);
    const std::string dot(std::istreambuf_iterator<char>(file), {});
    std::remove(path.c_str());
    EXPECT_TRUE(contains(dot, R"(t0 [label="'a\"b' f32[4]"];)"));
    EXPECT_TRUE(contains(dot, "t0 -> t1"));
    ggml_graph_dump_dot(graph, nullptr, (path + "/inside").c_str());
    EXPECT_TRUE(raised("cannot write"));
}

class Comparison : public ClientTest {
protected:
    Comparison() {
        ggml_context* const ctx = no_alloc_context();
        ggml_tensor* const x = floats(ctx, 2, 2);
        result = ggml_neg(ctx, ggml_view_1d(ctx, ggml_sqr(ctx, x), 2, 2 * sizeof(float)));
        graph = ggml_new_graph(ctx);
        ggml_build_forward_expand(graph, result);
        buffer.reset(ggml_backend_alloc_ctx_tensors(ctx, cpu.get()));
        write(x, {1, 2, 3, 4});
    }

    /// The nodes that the callback saw, each of which must agree with its copy.
    std::vector<int> compare(const Nodes& chosen) {
        const auto see = [](int index, ggml_tensor* original, ggml_tensor* copy, void* to) {
            EXPECT_NE(original->data, copy->data);
            EXPECT_EQ(read(original), read(copy));
            static_cast<std::vector<int>*>(to)->push_back(index);
            return true;
        };
        std::vector<int> seen;
        EXPECT_TRUE(ggml_backend_compare_graph_backend(cpu.get(), reference.get(), graph, see, &seen, chosen.data(),
                                                       chosen.size()));
        return seen;
    }

    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
    ggml_backend_ptr reference{ggml_backend_init_by_name("Reference", nullptr)};
    ggml_backend_buffer_ptr buffer;
    ggml_tensor* result;
    ggml_cgraph* graph;
};

TEST_F(Comparison, ACopyComputesInItsOwnMemory) {
    const struct ggml_backend_graph_copy copy = ggml_backend_graph_copy(reference.get(), graph);
    ggml_set_zero(result);
    ASSERT_EQ(ggml_backend_graph_compute(reference.get(), copy.graph), GGML_STATUS_SUCCESS);
    EXPECT_EQ(read(ggml_graph_node(copy.graph, -1)), (std::vector<float>{-9, -16}));
    EXPECT_EQ(read(result), (std::vector<float>{0, 0}));
    ggml_backend_graph_copy_free(copy);
}

TEST_F(Comparison, ShowsTheChosenNodesOrElseAllButViews) {
    EXPECT_EQ(compare({}), (std::vector{0, 2}));
    EXPECT_EQ(compare({result}), std::vector{2});
}

}  // namespace
