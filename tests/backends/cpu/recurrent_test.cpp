#include <cmath>

#include "backends/cpu/device.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuRecurrent, ConvolvesEachChannel) {
    check_kernels(30, float_tolerance, cases::ssm_conv);
}

/// A recurrent layer's convolution as llama.cpp builds it.
struct CachedConvolution {
    CachedConvolution(Trial& owner, int64_t taps, int64_t token_count, int64_t channel_count, int64_t sequence_count,
                      bool is_computed = false)
        : trial(owner), history(taps - 1), tokens(token_count), channels(channel_count), sequences(sequence_count) {
        fresh = trial.tensor(Type::f32, {channels, tokens, sequences, 1});
        if (is_computed) fresh = trial.apply(ir::Scale{2, 0}, {fresh});
        ir::Layout transposed = trial.layout(fresh);
        std::swap(transposed.shape[0], transposed.shape[1]);
        std::swap(transposed.strides[0], transposed.strides[1]);
        earlier = trial.tensor(Type::f32, {history, channels, sequences, 1}, Spacing::dense);
        joined = trial.apply(ir::Concat{0}, {earlier, trial.view(fresh, transposed)});
    }

    ir::TensorId window(int64_t first, int64_t count) {
        ir::Layout layout = trial.layout(joined);
        layout.shape[0] = count;
        return trial.view(joined, layout, 4 * first);
    }
    void store(int64_t first, ir::TensorId to) {
        trial.keep(trial.apply(ir::Copy{trial.layout(to)}, {window(first, history)}, to));
    }
    ir::TensorId cache() { return trial.tensor(Type::f32, {history * channels, sequences, 1, 1}, Spacing::dense); }
    ir::TensorId convolve() {
        return trial.apply(ir::SsmConv{},
                           {joined, trial.tensor(Type::f32, {history + 1, channels, 1, 1}, Spacing::dense)});
    }
    size_t ops_in_first_step() const { return trial.compiled(cpu::device(), true).ops.front().step_size; }

    Trial& trial;
    int64_t history;
    int64_t tokens;
    int64_t channels;
    int64_t sequences;
    ir::TensorId fresh;
    ir::TensorId earlier;
    ir::TensorId joined;
};

TEST(CpuRecurrent, AConvolutionJoinsItsTokensWithoutStoringThem) {
    check_kernels(40, float_tolerance, [](Trial& trial) {
        CachedConvolution layer(trial, trial.one_of<int64_t>({4, 4, trial.number(2, 7)}), trial.one_of({1, 2, 5, 70}),
                                trial.one_of<int64_t>({trial.number(2, 70), 1100}), trial.number(1, 2));
        for (int64_t back = std::min(trial.number(0, 2), layer.tokens); back-- > 0;)
            layer.store(layer.tokens - back, layer.cache());
        ir::TensorId y = layer.convolve();
        if (trial.coin()) y = trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, {layer.channels, 1, 1, 1})});
        if (trial.coin()) y = trial.apply(ir::Unary{ir::UnaryFunction::silu}, {y});
        trial.keep(y);
        ASSERT_EQ(layer.ops_in_first_step(), trial.program().ops.size());
        ASSERT_TRUE(same_bits(trial.run(cpu::device(), {.fused = true}), trial.run(cpu::device(), {.fused = false})));
    });
}

TEST(CpuRecurrent, AConvolutionReplacesItsNewTokensUnlessTheyAreStillNeeded) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        CachedConvolution layer(trial, trial.one_of<int64_t>({4, trial.number(2, 7)}), trial.one_of({1, 2, 5, 70}),
                                trial.one_of<int64_t>({trial.number(2, 200), 2300}), trial.number(1, 2), true);
        layer.store(layer.tokens, layer.cache());
        const ir::TensorId y = trial.keep(trial.apply(ir::Unary{ir::UnaryFunction::silu}, {layer.convolve()}));
        const bool is_needed = trial.number(0, 3) == 0;
        if (is_needed) trial.keep(trial.apply(ir::Scale{3, 0}, {layer.fresh}));
        const ir::Program program = trial.compiled(cpu::device(), true);
        const auto offset_of = [&](ir::TensorId id) { return program.buffers[program.tensors[id].buffer].offset; };
        ASSERT_EQ(offset_of(y) == offset_of(layer.fresh), !is_needed);
    });
}

TEST(CpuRecurrent, AConvolutionsTokensAreStoredIfOthersNeedThemOrItWouldOverwriteThem) {
    const auto expect_apart = [](const std::function<void(CachedConvolution&)>& add) {
        Trial trial(0);
        CachedConvolution layer(trial, 4, 5, 40, 1);
        add(layer);
        trial.keep(layer.convolve());
        EXPECT_EQ(layer.ops_in_first_step(), 1);
        EXPECT_LE(relative_error(trial.run(cpu::device(), {.fused = true}), trial.expected()), float_tolerance);
    };
    expect_apart([](CachedConvolution& layer) { layer.trial.keep(layer.joined); });
    expect_apart([](CachedConvolution& layer) {
        layer.trial.keep(layer.trial.apply(ir::Scale{2, 0}, {layer.window(1, 3)}));
    });
    expect_apart([](CachedConvolution& layer) { layer.store(layer.tokens, layer.earlier); });
    expect_apart([](CachedConvolution& layer) {
        layer.trial.apply(ir::Copy{layer.trial.layout(layer.earlier)}, {layer.earlier}, layer.window(2, 3));
    });
}

TEST(CpuRecurrent, GatedDeltaRuleWithSlowAndSuddenDecay) {
    check_kernels(60, float_tolerance, cases::gated_delta_net);
}

TEST(CpuRecurrent, SelectiveScansOfHeadsWithOneRowOrMany) {
    check_kernels(50, float_tolerance, [](Trial& trial) {
        const auto n = trial.one_of<int64_t>({16, 128, trial.number(1, 70)});
        const auto d = trial.one_of<int64_t>({1, 64, trial.number(2, 80)});
        const int64_t groups = trial.number(1, 3);
        const int64_t heads = groups * trial.number(1, d == 1 ? 90 : 3);
        const auto tokens = trial.one_of<int64_t>({1, trial.number(2, 12)});
        const int64_t sequences = trial.number(1, 2);
        const ir::Shape rates{trial.coin() ? 1 : n, heads, 1, 1};
        Values a = trial.normal(rates[0] * heads, trial.one_of({0.1F, 30.0F}));
        for (float& rate : a) rate = -std::abs(rate);
        const auto floats = [&](const ir::Shape& shape) { return trial.tensor(Type::f32, shape); };
        trial.keep(trial.apply(
            ir::SsmScan{static_cast<int32_t>(trial.number(1, std::min<int64_t>(tokens, 3)))},
            {trial.tensor(Type::f32, {n, d, heads, 3}, Spacing::dense),
             trial.tensor(Type::f32, {d, heads, tokens, sequences}, d == 1 ? Spacing::dense : Spacing::scattered),
             trial.tensor(Type::f32, {heads, tokens, sequences, 1}, trial.normal(heads * tokens * sequences, 8),
                          Spacing::scattered),
             trial.tensor(Type::f32, rates, a, Spacing::dense), floats({n, groups, tokens, sequences}),
             floats({n, groups, tokens, sequences}),
             trial.tensor(Type::i32, {sequences, 1, 1, 1}, sequences == 1 ? Values{1} : Values{2, 0},
                          Spacing::dense)}));
    });
}

TEST(CpuRecurrent, RwkvAndGatedLinearAttention) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const auto d = trial.one_of<int64_t>({64, trial.number(1, 150)});
        const int64_t sequences = trial.number(1, 2);
        const ir::Shape shape{d, trial.number(1, 3), sequences * trial.one_of<int64_t>({1, trial.number(2, 9)}), 1};
        const auto in = [&] {
            return trial.tensor(Type::f32, shape, trial.normal(d * shape[1] * shape[2], 0.3F), Spacing::scattered);
        };
        const ir::TensorId state = trial.tensor(Type::f32, {d * d * shape[1], sequences, 1, 1}, Spacing::dense);
        const ir::TensorId bonus = trial.tensor(Type::f32, {d, shape[1], 1, 1}, Spacing::dense);
        trial.keep(trial.apply(ir::RwkvWkv6{}, {in(), in(), in(), bonus, in(), state}));
        trial.keep(trial.apply(ir::GatedLinearAttention{0.3F}, {in(), in(), in(), in(), state}));
        trial.keep(trial.apply(ir::RwkvWkv7{}, {in(), in(), in(), in(), in(), in(), state}));
    });
}

}  // namespace
}  // namespace tenon::testing
