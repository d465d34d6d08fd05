// Differences between releases for which tests/clients has no real client.

#include <array>

#include "abi/fixture.h"

/// What `tenon exec` sets.
extern "C" std::array<int, 3> tenon_client_release;

namespace {

class OlderClient : public ClientTest {
protected:
    ~OlderClient() override { tenon_client_release = native_; }

private:
    std::array<int, 3> native_ = tenon_client_release;
};

TEST_F(OlderClient, MayGiveTheDeltaNetAStateOfFourAxes) {
    ggml_context* const ctx = context();
    const auto tensor = [&](int64_t n0, int64_t n1, int64_t n2) {
        return ggml_new_tensor_4d(ctx, GGML_TYPE_F32, n0, n1, n2, 2);
    };
    ggml_tensor* const qkv = tensor(4, 3, 5);
    ggml_tensor* const rate = tensor(1, 3, 5);
    ggml_tensor* const state = tensor(4, 4, 3);
    EXPECT_EQ(ggml_gated_delta_net(ctx, qkv, qkv, qkv, rate, rate, state), nullptr);
    EXPECT_TRUE(raised("the state"));

    tenon_client_release = {0, 11, 0};
    EXPECT_EQ(ggml_nelements(ggml_gated_delta_net(ctx, qkv, qkv, qkv, rate, rate, state)),
              ggml_nelements(qkv) + ggml_nelements(state));
}

TEST_F(OlderClient, NeedNotFlagANodeThatItAddsByHand) {
    tenon_client_release = {0, 9, 5};
    ggml_context* const ctx = context();
    ggml_tensor* const square = ggml_set_f32(ggml_sqr(ctx, ggml_new_f32(ctx, 3)), 0);
    ggml_cgraph* const graph = ggml_new_graph(ctx);
    ggml_graph_add_node(graph, square);
    ASSERT_EQ(ggml_graph_compute_with_ctx(ctx, graph, 1), GGML_STATUS_SUCCESS);
    EXPECT_EQ(ggml_get_f32_1d(square, 0), 9);
}

}  // namespace
