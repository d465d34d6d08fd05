#include <gtest/gtest.h>

#include <functional>

#include "steps.h"

namespace tenon::testing {
namespace {

/// Cached states, and a delta rule that takes some and gives new ones.
struct CachedRecurrence : Trial {
    static constexpr int64_t length = 40;
    static constexpr int64_t heads = 3;
    static constexpr int64_t state = length * length * heads;
    static constexpr ir::Shape cache_shape{state, 4, 1, 1};

    explicit CachedRecurrence(int64_t token_count = 1)
        : Trial(1), tokens(token_count), cache(keep(tensor(Type::f32, cache_shape, Spacing::dense))) {}

    ir::TensorId cached(int64_t first_float, int64_t sequences) {
        return view(cache, ir::Layout::dense({Type::f32, {state, 1, sequences, 1}}), 4 * first_float);
    }
    ir::TensorId gathered(const Values& rows) {
        const auto count = std::ssize(rows);
        const ir::TensorId states =
            apply(ir::GetRows{}, {cache, tensor(Type::i32, {count, 1, 1, 1}, rows, Spacing::dense)});
        return view(states, ir::Layout::dense({Type::f32, {state, 1, count, 1}}));
    }
    using Prepare = std::function<ir::TensorId(ir::TensorId)>;
    /// Keeps the outputs, and returns the new states.
    ir::TensorId advance(ir::TensorId states, const Prepare& of_queries = std::identity{},
                         const Prepare& of_keys = std::identity{}) {
        const int64_t sequences = layout(states).shape[2];
        const auto drawn = [&](int64_t row) {
            return tensor(Type::f32, {row, heads, tokens, sequences}, normal(row * heads * tokens * sequences, 0.1F),
                          Spacing::dense);
        };
        const ir::TensorId result = apply(ir::GatedDeltaNet{}, {of_queries(drawn(length)), of_keys(drawn(length)),
                                                                drawn(length), drawn(1), drawn(1), states});
        return new_states(result, sequences);
    }
    ir::TensorId new_states(ir::TensorId result, int64_t sequences) {
        const int64_t outputs = length * heads * tokens * sequences;
        keep(apply(ir::Scale{2, 0}, {view(result, ir::Layout::dense({Type::f32, {outputs, 1, 1, 1}}))}));
        return view(result, ir::Layout::dense({Type::f32, {state, 1, sequences, 1}}), 4 * outputs);
    }
    void store(ir::TensorId states, int64_t first_float) {
        apply(ir::Copy{layout(states)}, {states}, cached(first_float, layout(states).shape[2]));
    }
    void expect_steps(const char* steps) const {
        EXPECT_EQ(steps_of(*this), steps);
        EXPECT_LE(relative_error(run(cpu::device(), {.threads = 3, .fused = true}), expected()), 1e-11) << steps;
    }

    int64_t tokens;
    ir::TensorId cache;
};

TEST(Fusion, ADeltaRuleWorksOnItsCache) {
    for (const int64_t tokens : {1, 5}) {
        for (const float row : {1.0F, 3.0F}) {
            CachedRecurrence one(tokens);
            one.store(one.advance(one.gathered({row})), CachedRecurrence::state);
            one.expect_steps("get_rows+gated_delta_net+copy scale");
        }
        CachedRecurrence direct(tokens);
        direct.store(direct.advance(direct.cached(CachedRecurrence::state, 2)), CachedRecurrence::state);
        direct.expect_steps("gated_delta_net+copy scale");
    }
}

TEST(Fusion, SoDoRwkvAndGatedLinearAttention) {
    using Cached = CachedRecurrence;
    for (const std::string name : {"rwkv_wkv6", "gated_linear_attn", "rwkv_wkv7"}) {
        for (const float row : {1.0F, 3.0F}) {
            Cached trial(5);
            const ir::TensorId state = trial.gathered({row});
            const ir::TensorId x = trial.tensor(Type::f32, {Cached::length, Cached::heads, 5, 1},
                                                trial.normal(Cached::length * Cached::heads * 5, 0.1F), Spacing::dense);
            const ir::TensorId bonus = trial.tensor(Type::f32, {Cached::length, Cached::heads, 1, 1}, Spacing::dense);
            trial.store(
                trial.new_states(name == "rwkv_wkv6"   ? trial.apply(ir::RwkvWkv6{}, {x, x, x, bonus, x, state})
                                 : name == "rwkv_wkv7" ? trial.apply(ir::RwkvWkv7{}, {x, x, x, x, x, x, state})
                                                       : trial.apply(ir::GatedLinearAttention{1}, {x, x, x, x, state}),
                                 1),
                Cached::state);
            trial.expect_steps(("get_rows+" + name + "+copy scale").c_str());
        }
    }
}

TEST(Fusion, ASelectiveScanWorksOnItsCacheUnlessOneSequenceCouldOverwriteAnothers) {
    using Cached = CachedRecurrence;
    const auto expect_steps = [](const Values& rows, int64_t first_float, const char* steps) {
        Cached trial(5);
        const int64_t sequences = std::ssize(rows);
        const auto floats = [&](const ir::Shape& shape) { return trial.tensor(Type::f32, shape, Spacing::dense); };
        const ir::TensorId table =
            trial.view(trial.cache, ir::Layout::dense({Type::f32, {Cached::length, Cached::length, Cached::heads, 4}}));
        const ir::TensorId result = trial.apply(
            ir::SsmScan{},
            {table, floats({Cached::length, Cached::heads, 5, sequences}), floats({Cached::heads, 5, sequences, 1}),
             trial.tensor(Type::f32, {1, Cached::heads, 1, 1}, {-1, -0.1F, -2}, Spacing::dense),
             floats({Cached::length, 1, 5, sequences}), floats({Cached::length, 1, 5, sequences}),
             trial.tensor(Type::i32, {sequences, 1, 1, 1}, rows, Spacing::dense)});
        trial.store(trial.new_states(result, sequences), first_float);
        trial.expect_steps(steps);
    };
    expect_steps({1}, Cached::state, "ssm_scan+copy scale");
    expect_steps({3}, Cached::state, "ssm_scan+copy scale");
    expect_steps({0}, 200, "ssm_scan scale copy");
    expect_steps({1, 0}, 0, "ssm_scan scale copy");
}

TEST(Fusion, NewStatesDoNotReplaceOldOnesThatAreStillToBeRead) {
    CachedRecurrence swapped;
    swapped.store(swapped.advance(swapped.gathered({1, 0})), 0);
    swapped.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence between_rows;
    between_rows.store(between_rows.advance(between_rows.gathered({0})), 200);
    between_rows.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence shifted;
    shifted.store(shifted.advance(shifted.cached(0, 2)), CachedRecurrence::state);
    shifted.expect_steps("gated_delta_net scale copy");
}

TEST(Fusion, ADeltaRuleKeepsTheOrderOfOtherUsesOfItsCache) {
    CachedRecurrence written;
    const ir::TensorId old_state = written.gathered({2});
    written.apply(ir::Scale{3, 0}, {written.cache}, written.cache);
    written.store(written.advance(old_state), 0);
    written.expect_steps("get_rows scale gated_delta_net+copy scale");

    CachedRecurrence read;
    const ir::TensorId new_state = read.advance(read.gathered({2}));
    read.keep(read.apply(ir::Scale{3, 0}, {read.cache}));
    read.store(new_state, 0);
    read.expect_steps("get_rows gated_delta_net scale scale copy");
}

TEST(Fusion, StatesThatOthersReadAreStored) {
    CachedRecurrence old_read;
    old_read.store(old_read.advance(old_read.keep(old_read.gathered({2}))), 0);
    old_read.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence new_read;
    const ir::TensorId new_state = new_read.advance(new_read.gathered({2}));
    new_read.store(new_state, 0);
    new_read.keep(new_read.apply(ir::Scale{3, 0}, {new_state}));
    new_read.expect_steps("get_rows gated_delta_net scale copy scale");
}

TEST(Fusion, ADeltaRuleNormalisesItsOwnQueriesAndKeys) {
    for (const int64_t tokens : {1, 20}) {
        CachedRecurrence layer(tokens);
        const auto by_length = [&](ir::TensorId x) { return layer.apply(ir::L2Norm{1e-6F}, {x}); };
        const auto by_mean_square = [&](ir::TensorId x) {
            return layer.apply(ir::Scale{0.15F, 0.01F}, {layer.apply(ir::RmsNorm{1e-3F}, {x})});
        };
        layer.store(layer.advance(layer.gathered({2}), by_length, by_mean_square), 0);
        layer.store(layer.advance(layer.cached(0, 2), std::identity{}, by_length), 0);
        layer.expect_steps(
            "get_rows+l2_norm+rms_norm+scale+gated_delta_net+copy scale l2_norm+gated_delta_net+copy scale");
        EXPECT_TRUE(same_bits(layer.run(cpu::device(), {.threads = 3, .fused = true}), layer.run(cpu::device())));
    }
}

TEST(Fusion, NormalisedKeysAreStoredIfOthersReadThemOrTheirSourceChanges) {
    CachedRecurrence read;
    const auto kept = [&](ir::TensorId x) { return read.keep(read.apply(ir::L2Norm{1e-6F}, {x})); };
    read.store(read.advance(read.cached(0, 1), std::identity{}, kept), 0);
    read.expect_steps("l2_norm gated_delta_net+copy scale");

    CachedRecurrence changed;
    const auto then_changed = [&](ir::TensorId x) {
        const ir::TensorId normalized = changed.apply(ir::L2Norm{1e-6F}, {x});
        changed.apply(ir::Scale{1, 1}, {x}, x);
        return normalized;
    };
    changed.store(changed.advance(changed.cached(0, 1), then_changed), 0);
    changed.expect_steps("l2_norm scale gated_delta_net+copy scale");

    CachedRecurrence from_state;
    const auto of_state = [&](ir::TensorId x) {
        return from_state.apply(ir::L2Norm{1e-6F}, {from_state.view(from_state.cache, from_state.layout(x))});
    };
    from_state.store(from_state.advance(from_state.cached(0, 1), of_state), 0);
    from_state.expect_steps("l2_norm gated_delta_net+copy scale");
}

}  // namespace
}  // namespace tenon::testing
