// Differences between releases that no client in tests/clients would show.

#include <dlfcn.h>

#include <functional>

#include "abi/fixture.h"
#include "releases/table.h"

namespace {

using tenon::releases::Version;

class ClientOf : public ClientTest {
protected:
    /// The release is fixed at the library's first use, so this needs a process of its own.
    static void release(Version version, const std::function<void()>& body) {
        GTEST_FLAG_SET(death_test_style, "threadsafe");
        const auto run = [&] {
            // As `tenon exec` does. Linking to it would give this program a copy of its own.
            auto& client = *static_cast<tenon::releases::Client*>(dlsym(RTLD_DEFAULT, tenon::releases::client_symbol));
            client.version = version;
            client.rows = tenon::releases::rows_up_to(version);
            body();
            std::_Exit(HasFailure() ? 1 : 0);
        };
        EXPECT_EXIT(run(), testing::ExitedWithCode(0), "") << version.major << '.' << version.minor;
    }

    /// The elements of a delta net's result beyond its output, for a state of this shape.
    int64_t delta_net_state(int64_t n0, int64_t n1, int64_t n2, int64_t n3, int64_t snapshots = 0) {
        ggml_context* const ctx = context();
        ggml_tensor* const qkv = ggml_new_tensor_4d(ctx, GGML_TYPE_F32, 4, 3, 5, 2);
        ggml_tensor* const rate = ggml_new_tensor_4d(ctx, GGML_TYPE_F32, 1, 3, 5, 2);
        ggml_tensor* const state = ggml_new_tensor_4d(ctx, GGML_TYPE_F32, n0, n1, n2, n3);
        using WithCount = ggml_tensor*(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*, ggml_tensor*,
                                       ggml_tensor*, ggml_tensor*, int64_t);
        auto* const call = reinterpret_cast<WithCount*>(reinterpret_cast<void (*)()>(&ggml_gated_delta_net));
        const ggml_tensor* const result = call(ctx, qkv, qkv, qkv, rate, rate, state, snapshots);
        return result != nullptr ? ggml_nelements(result) - ggml_nelements(qkv) : -1;
    }

    float computed(ggml_context* ctx, ggml_tensor* result) {
        ggml_cgraph* const graph = ggml_new_graph(ctx);
        ggml_build_forward_expand(graph, result);
        EXPECT_EQ(ggml_graph_compute_with_ctx(ctx, graph, 1), GGML_STATUS_SUCCESS);
        return ggml_get_f32_1d(result, 0);
    }
};

TEST_F(ClientOf, EachReleaseGivesTheDeltaNetItsOwnFormOfState) {
    release({0, 11, 0}, [&] { EXPECT_EQ(delta_net_state(4, 4, 3, 2), 96); });
    release({0, 14, 0}, [&] {
        EXPECT_EQ(delta_net_state(48, 3, 2, 1), 3 * 96);
        EXPECT_EQ(delta_net_state(4, 4, 3, 2), -1);
        EXPECT_TRUE(raised("the state"));
    });
    release({0, 15, 0}, [&] { EXPECT_EQ(delta_net_state(4, 4, 3, 2, 3), 3 * 96); });
}

TEST_F(ClientOf, TheOldestReleaseNeedNotFlagANodeThatItAddsByHand) {
    release({0, 9, 5}, [&] {
        ggml_context* const ctx = context();
        ggml_tensor* const square = ggml_set_f32(ggml_sqr(ctx, ggml_new_f32(ctx, 3)), 0);
        ggml_cgraph* const graph = ggml_new_graph(ctx);
        ggml_graph_add_node(graph, square);
        ASSERT_EQ(ggml_graph_compute_with_ctx(ctx, graph, 1), GGML_STATUS_SUCCESS);
        EXPECT_EQ(ggml_get_f32_1d(square, 0), 9);
    });
}

TEST_F(ClientOf, ALaterReleaseKeepsWhatItClamps) {
    const auto input_after_clamp = [&] {
        ggml_context* const ctx = context();
        ggml_tensor* const input = ggml_new_f32(ctx, 3);
        EXPECT_EQ(computed(ctx, ggml_clamp(ctx, input, 0, 1)), 1);
        return ggml_get_f32_1d(input, 0);
    };
    release({0, 21, 0}, [&] { EXPECT_EQ(input_after_clamp(), 1); });
    release({0, 25, 3}, [&] { EXPECT_EQ(input_after_clamp(), 3); });
}

}  // namespace
