// ggml-hexagon.h, as a client uses it.

#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <ggml-hexagon.h>
#include <gmock/gmock.h>
#include <tenon.h>

#include <cmath>

#include "support/trial.h"

namespace tenon::testing {
namespace {

using ::testing::HasSubstr;

constexpr int64_t width = 32;
constexpr int64_t vocabulary = 20;
constexpr int64_t cells = 8;

ggml_context_ptr new_context() {
    return ggml_context_ptr(ggml_init({1 << 20, nullptr, true}));
}

/// A layer with learned positions, RoPE, attention and a running sum. Nothing has a name or a flag.
struct Model {
    explicit Model(ggml_backend_t home, int64_t tokens = 1, bool adds_mask = false) {
        ggml_context* const kept = weights.get();
        ggml_tensor* embedding = ggml_new_tensor_2d(kept, GGML_TYPE_F32, width, vocabulary);
        ggml_tensor* places = ggml_new_tensor_2d(kept, GGML_TYPE_F32, width, cells);
        ggml_tensor* cache = ggml_new_tensor_2d(kept, GGML_TYPE_F16, width, cells);
        sum = ggml_new_tensor_1d(kept, GGML_TYPE_F32, width);
        buffer.reset(ggml_backend_alloc_ctx_tensors(kept, home));
        ggml_backend_buffer_clear(buffer.get(), 0);
        Trial random(1);
        for (ggml_tensor* table : {embedding, places}) {
            ggml_backend_tensor_set(table, random.normal(ggml_nelements(table)).data(), 0, ggml_nbytes(table));
        }

        ggml_context* const c = nodes.get();
        token = ggml_new_tensor_1d(c, GGML_TYPE_I32, tokens);
        position = ggml_new_tensor_1d(c, GGML_TYPE_I32, tokens);
        mask = ggml_new_tensor_2d(c, GGML_TYPE_F32, cells, tokens);
        ggml_tensor* x = ggml_add(c, ggml_get_rows(c, embedding, token), ggml_get_rows(c, places, position));
        x = ggml_reshape_2d(c, ggml_rope(c, ggml_reshape_3d(c, x, width, 1, tokens), position, width, 0), width,
                            tokens);
        cache = ggml_set_rows(c, cache, x, position);
        if (adds_mask) {
            ggml_tensor* scores = ggml_add(c, ggml_scale(c, ggml_mul_mat(c, cache, x), 0.02F), mask);
            x = ggml_mul_mat(c, ggml_cont(c, ggml_transpose(c, cache)), ggml_soft_max(c, scores));
        } else {
            x = ggml_flash_attn_ext(c, x, cache, cache, ggml_cast(c, mask, GGML_TYPE_F16), 0.02F, 0, 0);
        }
        hidden = ggml_add_inplace(c, sum, ggml_view_1d(c, x, width, 0));
        logits = ggml_mul_mat(c, embedding, hidden);
        graph = ggml_new_graph(c);
        ggml_build_forward_expand(graph, logits);
    }

    void set_inputs(int32_t id, int32_t at, int window = cells) const {
        Values row(cells);
        for (int cell = 0; cell < cells; ++cell) row[cell] = cell <= at && at - cell < window ? 0 : -INFINITY;
        ggml_backend_tensor_set(token, &id, 0, sizeof id);
        ggml_backend_tensor_set(position, &at, 0, sizeof at);
        ggml_backend_tensor_set(mask, row.data(), 0, ggml_nbytes(mask));
    }

    ggml_context_ptr weights = new_context();
    ggml_context_ptr nodes = new_context();
    ggml_backend_buffer_ptr buffer;
    ggml_cgraph* graph;
    ggml_tensor *token, *position, *mask, *sum, *hidden, *logits;
};

class HexagonApi : public ::testing::Test {
protected:
    static ggml_backend_t start_emulator() {
        setenv("TENON_HEXAGON_EMULATOR", "1", 1);
        return ggml_backend_hexagon_init();
    }

    static int32_t token_at(int position) { return (7 * position + 3) % vocabulary; }

    /// The logits of a whole text, with ordinary calls.
    static Values compute_text(ggml_backend_t backend, int window = cells) {
        const Model model(backend);
        const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(model.nodes.get(), backend));
        Values all(cells * vocabulary);
        for (int at = 0; at < cells; ++at) {
            model.set_inputs(token_at(at), at, window);
            EXPECT_EQ(ggml_backend_graph_compute(backend, model.graph), GGML_STATUS_SUCCESS);
            ggml_backend_tensor_get(model.logits, &all[at * vocabulary], 0, ggml_nbytes(model.logits));
        }
        return all;
    }

    int compile(const Model& model, ggml_tensor* logits = nullptr) const {
        return ggml_backend_hexagon_qwen35_compile(dsp.get(), model.graph, logits);
    }

    int step(uint32_t token, int32_t position, size_t room = vocabulary) const {
        Values logits(room);
        return ggml_backend_hexagon_qwen35_step(dsp.get(), token, position, logits.data(), room);
    }

    void expect_text(int window = cells) const {
        Values all(cells * vocabulary);
        for (int at = 0; at < cells; ++at) {
            ASSERT_EQ(ggml_backend_hexagon_qwen35_step(dsp.get(), token_at(at), at, &all[at * vocabulary], vocabulary),
                      0);
        }
        EXPECT_LT(relative_error(all, compute_text(cpu.get(), window)), 1e-7);
    }

    static void expect_refusal(int status, const char* words) {
        EXPECT_LT(status, 0);
        EXPECT_THAT(tenon_last_error(), HasSubstr(words));
    }

    tenon_traffic traffic() const {
        tenon_traffic counts{};
        EXPECT_TRUE(tenon_hexagon_traffic(dsp.get(), &counts));
        return counts;
    }

    ggml_backend_ptr dsp{start_emulator()};
    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
};

TEST_F(HexagonApi, IsAnOrdinaryDevice) {
    EXPECT_STREQ(ggml_backend_name(dsp.get()), "HTP0");
    EXPECT_TRUE(ggml_backend_is_hexagon(dsp.get()));
    EXPECT_FALSE(ggml_backend_is_hexagon(cpu.get()) || ggml_backend_is_hexagon(nullptr));
    EXPECT_EQ(ggml_backend_reg_dev_get(ggml_backend_hexagon_reg(), 0), ggml_backend_dev_by_name("HTP0"));
    EXPECT_LT(relative_error(compute_text(dsp.get()), compute_text(cpu.get())), 1e-7);
}

TEST_F(HexagonApi, TheSelfTestPassesAndLeavesTheCompiledGraphAlone) {
    ASSERT_EQ(compile(Model(dsp.get())), 0);
    EXPECT_EQ(ggml_backend_hexagon_qwen35_selftest(dsp.get()), 0);
    expect_text();
    expect_refusal(ggml_backend_hexagon_qwen35_selftest(cpu.get()), "CPU is not a Hexagon back end");
}

TEST_F(HexagonApi, StepsAGraphHoweverItWasAllocatedAndAfterItIsFreed) {
    for (ggml_backend_t home : {dsp.get(), cpu.get()}) {
        const auto check = [&](const char* how, auto allocate) {
            SCOPED_TRACE(std::string(how) + " on " + ggml_backend_name(home));
            {
                const Model model(home);
                [[maybe_unused]] const auto memory = allocate(model);
                ASSERT_EQ(compile(model), 0);
            }
            expect_text();
            expect_text();
        };
        check("unallocated", [](const Model&) { return 0; });
        check("context", [&](const Model& model) {
            return ggml_backend_buffer_ptr(ggml_backend_alloc_ctx_tensors(model.nodes.get(), home));
        });
        check("graph allocator", [&](const Model& model) {
            ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_get_default_buffer_type(home)));
            EXPECT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), model.graph));
            return allocator;
        });
        check("scheduler", [&](const Model& model) {
            ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(&home, nullptr, 1, 64, false, false));
            EXPECT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), model.graph));
            return scheduler;
        });
    }
}

TEST_F(HexagonApi, CompilingIsOneMessageAndBuffersAreRegisteredOnceAndUsedInPlace) {
    const Model model(dsp.get());
    ASSERT_EQ(compile(model), 0);
    const tenon_traffic before = traffic();
    const ggml_backend_ptr second(ggml_backend_hexagon_init());
    ASSERT_EQ(ggml_backend_hexagon_qwen35_compile(second.get(), model.graph, nullptr), 0);
    EXPECT_EQ(traffic().messages, before.messages + 1);
    EXPECT_EQ(traffic().buffers_registered, before.buffers_registered + 1) << "only the new plan's arena";

    ASSERT_EQ(step(1, 0), 0);
    EXPECT_NE(ggml_get_f32_1d(model.sum, 0), 0);
}

TEST_F(HexagonApi, TheLogitsMayBeAnyNode) {
    const Model model(dsp.get());
    ASSERT_EQ(compile(model, model.hidden), 0);
    Values hidden(width);
    ASSERT_EQ(ggml_backend_hexagon_qwen35_step(dsp.get(), 1, 0, hidden.data(), width), 0);
    EXPECT_EQ(hidden[5], ggml_get_f32_1d(model.sum, 5));
    expect_refusal(compile(model, model.mask), "does not compute the logits");
}

TEST_F(HexagonApi, AMasksNameGivesItsWindow) {
    const Model model(cpu.get());
    ggml_set_name(model.mask, "window_mask.3");
    ASSERT_EQ(compile(model), 0);
    expect_text(3);
    ggml_set_name(model.mask, "kq_mask_swa");
    expect_refusal(compile(model), "its window's length");
}

TEST_F(HexagonApi, AMaskThatHoldsAWindowAndIsNotNamedForItIsDeclined) {
    const Model model(cpu.get());
    const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(model.nodes.get(), cpu.get()));
    model.set_inputs(0, 5, 3);
    expect_refusal(compile(model), "slides");
    model.set_inputs(0, 5);
    EXPECT_EQ(compile(model), 0);
}

TEST_F(HexagonApi, GoingBackRewindsRecurrentStateToo) {
    const Model model(dsp.get());
    ASSERT_EQ(compile(model), 0);
    const Values text = compute_text(cpu.get());
    for (const int at : {0, 1, 2, 3, 4, 2, 3, 3, 1}) {
        Values logits(vocabulary);
        ASSERT_EQ(ggml_backend_hexagon_qwen35_step(dsp.get(), token_at(at), at, logits.data(), vocabulary), 0);
        const auto expected = text.begin() + at * vocabulary;
        EXPECT_LT(relative_error(logits, {expected, expected + vocabulary}), 1e-7) << at;
    }

    // State that the client has set is taken as it is, and cannot be made again.
    ggml_set_f32(model.sum, 1);
    EXPECT_EQ(step(0, 1), 0);
    expect_refusal(step(0, 1), "cannot go back to position 1");
}

TEST_F(HexagonApi, AMaskThatIsAddedToTheScoresIsKnownByItsName) {
    const Model model(cpu.get(), 1, true);
    ggml_set_name(model.mask, "mask");
    ASSERT_EQ(compile(model), 0);
    expect_text();
}

TEST_F(HexagonApi, RefusesBadSteps) {
    expect_refusal(step(0, 0), "compile one first");
    ASSERT_EQ(compile(Model(cpu.get())), 0);
    expect_refusal(step(0, 0, vocabulary - 1), "there are 20 logits, and room for 19");
    expect_refusal(step(vocabulary, 0), "token 20 is outside");
    expect_refusal(step(UINT32_MAX, 0), "is outside");
    expect_refusal(step(0, cells), "position 8 is outside");
    expect_refusal(step(0, -1), "position -1 is outside");
    expect_refusal(ggml_backend_hexagon_qwen35_step(dsp.get(), 0, 0, nullptr, vocabulary), "NULL");
    expect_refusal(ggml_backend_hexagon_qwen35_step(nullptr, 0, 0, nullptr, 0), "not a Hexagon back end");
    expect_text();
}

TEST_F(HexagonApi, RefusesGraphsThatItCannotStepAndKeepsTheLastGoodOne) {
    ASSERT_EQ(compile(Model(cpu.get())), 0);
    const auto with_node = [&](ggml_tensor* (*extend)(ggml_context*, ggml_tensor*)) {
        const Model model(cpu.get());
        ggml_build_forward_expand(model.graph, ggml_set_name(extend(model.nodes.get(), model.logits), "extra"));
        return compile(model);
    };
    expect_refusal(with_node(ggml_cumsum), "CUMSUM: HTP0 cannot compute 'extra'");
    expect_refusal(with_node([](ggml_context* c, ggml_tensor* x) { return ggml_add(c, x, ggml_dup_tensor(c, x)); }),
                   "has no memory");
    expect_refusal(with_node([](ggml_context* c, ggml_tensor* x) {
                       ggml_tensor* temperature = ggml_set_name(ggml_dup_tensor(c, x), "temperature");
                       ggml_set_input(temperature);
                       return ggml_div(c, x, temperature);
                   }),
                   "cannot fill the input 'temperature'");
    expect_refusal(compile(Model(cpu.get(), 2)), "is for 2 tokens");
    expect_refusal(ggml_backend_hexagon_qwen35_compile(dsp.get(), nullptr, nullptr), "NULL");
    expect_text();
}

}  // namespace
}  // namespace tenon::testing
