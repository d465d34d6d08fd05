// Every op of the DSP, as Hexagon machine code under qemu, against the reference back end.

#include <gtest/gtest.h>

#include <cmath>

#include "backends/hexagon/device.h"
#include "backends/hexagon/session.h"
#include "support/extreme_cases.h"

namespace tenon::testing {
namespace {

constexpr double float_tolerance = 1e-11;

template <uint32_t threads>
const device::Device& dsp() {
    static const auto device = hexagon::make_device(hexagon::emulator_transport(EMULATOR), {.threads = threads});
    return *device;
}

/// `build` returns the tensor to compare. One thread and three must also give the same bits.
void check(int count, const std::function<ir::TensorId(Trial&)>& build, double tolerance = float_tolerance) {
    for (int seed = 0; seed < count; ++seed) {
        Trial trial(seed);
        const ir::TensorId result = trial.keep(build(trial));
        SCOPED_TRACE(format("seed {}, giving {}", seed, describe(trial.layout(result))));
        const Values actual = trial.run(dsp<3>());
        ASSERT_LE(relative_error(actual, trial.expected()), tolerance);
        ASSERT_TRUE(same_bits(actual, trial.run(dsp<1>())));
    }
}

ir::Shape any_shape(Trial& trial) {
    return {trial.one_of({trial.number(2, 70), trial.number(1000, 1100)}), trial.number(1, 4), trial.number(1, 3),
            trial.number(1, 2)};
}

ir::TensorId floats(Trial& trial, const ir::Shape& shape, Type type = Type::f32) {
    return trial.tensor(type, shape, trial.one_of({Spacing::dense, Spacing::scattered, Spacing::transposed}));
}

ir::Shape tile_of(Trial& trial, ir::Shape shape) {
    for (int64_t& length : shape) length = trial.one_of({length, length % 2 == 0 ? length / 2 : 1});
    return shape;
}

Type float_type(Trial& trial) {
    return trial.one_of({Type::f32, Type::f16, Type::bf16});
}

ir::TensorId drawn(Trial& trial, Type type, const ir::Shape& shape, const std::function<float(int64_t)>& draw) {
    Values values(ir::TensorType{type, shape}.elements());
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = draw(i);
    return trial.tensor(type, shape, values, Spacing::scattered);
}

TEST(HexagonKernels, ArithmeticWithBroadcasts) {
    const auto check_op = [](auto op) {
        check(5, [&](Trial& trial) {
            const ir::Shape shape = any_shape(trial);
            return trial.apply(op, {floats(trial, shape), floats(trial, tile_of(trial, shape))});
        });
    };
    check_op(ir::Add{});
    check_op(ir::Sub{});
    check_op(ir::Mul{});
    check_op(ir::Div{});
}

TEST(HexagonKernels, OpsOnRows) {
    const auto check_op = [](auto op) {
        check(4, [&](Trial& trial) { return trial.apply(op, {floats(trial, any_shape(trial))}); });
    };
    check_op(ir::Scale{0.3F, -2});
    check_op(ir::Fill{1.5F});
    check_op(ir::Norm{1e-2F});
    check_op(ir::RmsNorm{1e-2F});
    check_op(ir::L2Norm{1e-6F});
    check_op(ir::L2Norm{100});
    check_op(ir::SumRows{});
}

TEST(HexagonKernels, EachFunctionIsAccurateAtEveryMagnitude) {
    using F = ir::UnaryFunction;
    Values inputs = {0, 88.5F, 89.5F, -87, -110, 1e-38F, 3e38F, NAN, INFINITY};
    for (int power = -160; power <= 50; ++power) {
        for (const float sign : {1.F, -1.F}) inputs.push_back(sign * std::pow(1.09F, static_cast<float>(power)));
    }
    for (const F function :
         {F::negate, F::square, F::sqrt, F::exp, F::tanh, F::sigmoid, F::softplus, F::relu, F::gelu, F::silu}) {
        Trial trial(0);
        const ir::TensorId x = trial.tensor(Type::f32, {std::ssize(inputs), 1, 1, 1}, inputs, Spacing::dense);
        trial.keep(trial.apply(ir::Unary{function}, {x}));
        const Values actual = trial.run(dsp<3>());
        const Values expected = trial.expected();
        for (size_t i = 0; i < inputs.size(); ++i) {
            EXPECT_LE(relative_error({actual[i]}, {expected[i]}), 1e-12) << format(
                "function {} of {} is {}, not {}", static_cast<int>(function), inputs[i], expected[i], actual[i]);
        }
    }
}

TEST(HexagonKernels, ExtremeValuesLoseNoRangeOrPrecision) {
    for (const auto& builders : {cases::extreme_norms(), cases::extreme_sums(), cases::extreme_attention()}) {
        for (const auto& build : builders) {
            Trial trial(0);
            build(trial);
            EXPECT_LE(relative_error(trial.run(dsp<1>()), trial.expected()), float_tolerance) << trial.description();
        }
    }
}

TEST(HexagonKernels, GatedUnits) {
    check(16, [](Trial& trial) {
        using F = ir::GluFunction;
        const ir::Glu op{trial.one_of({F::reglu, F::geglu, F::swiglu}), trial.coin()};
        const ir::Shape shape = any_shape(trial);
        return trial.apply(op, {floats(trial, shape), trial.coin() ? floats(trial, shape) : ir::none});
    });
}

TEST(HexagonKernels, CopiesBetweenTypesAndShapes) {
    const auto build = [](Trial& trial) {
        const ir::Shape from = any_shape(trial);
        const ir::Shape to = trial.coin() ? from : ir::Shape{from[2], from[0], from[3], from[1]};
        const Type type = float_type(trial);
        return trial.apply(ir::Copy{{type, to}}, {floats(trial, from, float_type(trial))}, floats(trial, to, type));
    };
    check(16, build, 0);
}

TEST(HexagonKernels, ConcatenatesAndRepeats) {
    const auto concatenate = [](Trial& trial) {
        const auto axis = static_cast<int32_t>(trial.number(0, 3));
        ir::Shape shape = any_shape(trial);
        const ir::TensorId first = floats(trial, shape);
        shape[axis] = trial.number(1, 3);
        return trial.apply(ir::Concat{axis}, {first, floats(trial, shape)});
    };
    const auto repeat = [](Trial& trial) {
        const ir::Shape shape = any_shape(trial);
        return trial.apply(ir::Repeat{shape}, {floats(trial, tile_of(trial, shape))});
    };
    check(10, concatenate, 0);
    check(6, repeat, 0);
}

TEST(HexagonKernels, StoresRows) {
    const auto build = [](Trial& trial) {
        const ir::Shape shape = any_shape(trial);
        const ir::TensorId table = floats(trial, {shape[0], 5, shape[2], shape[3]}, float_type(trial));
        const ir::TensorId indices =
            drawn(trial, trial.one_of({Type::i32, Type::i64}), {shape[1], trial.coin() ? shape[2] : 1, 1, 1},
                  [](int64_t i) { return static_cast<float>((2 * i + 1) % 5); });
        return trial.apply(ir::SetRows{}, {floats(trial, shape), indices, table}, table);
    };
    check(10, build, 0);
}

class HexagonWeights : public ::testing::TestWithParam<Type> {
protected:
    static int64_t row_length(Trial& trial) {
        const int64_t block = info(GetParam()).block_elements;
        return block * trial.number(1, trial.one_of({300, 1100, 2400}) / block);
    }
};

TEST_P(HexagonWeights, AreLookedUp) {
    const auto build = [](Trial& trial) {
        const ir::Shape table{row_length(trial), 7, trial.number(1, 2), trial.number(1, 2)};
        const ir::TensorId indices = drawn(trial, Type::i32, {3, table[2], table[3], 1},
                                           [&](int64_t) { return static_cast<float>(trial.number(0, 6)); });
        return trial.apply(ir::GetRows{}, {trial.tensor(GetParam(), table), indices});
    };
    check(5, build, 0);
}

// The activations are whole numbers whose every block reaches 127, so no fault can hide behind their rounding.
TEST_P(HexagonWeights, AreMultipliedExactly) {
    check(12, [](Trial& trial) {
        const ir::Shape weights{row_length(trial), trial.number(1, 40), trial.number(1, 2), trial.number(1, 2)};
        const ir::Shape x{weights[0], trial.number(1, 3), weights[2] * trial.number(1, 2), weights[3]};
        const auto exact = [&](int64_t i) {
            return static_cast<float>(i % 32 == i / 32 % 32 ? 127 : trial.number(-127, 127)) /
                   (i / 32 % 3 == 0 ? 4 : -1);
        };
        return trial.apply(ir::MulMat{}, {trial.tensor(GetParam(), weights), drawn(trial, Type::f32, x, exact)});
    });
}

TEST_P(HexagonWeights, AreMultipliedByAnyActivations) {
    const auto build = [](Trial& trial) {
        const int64_t length = row_length(trial);
        return trial.apply(ir::MulMat{},
                           {trial.tensor(GetParam(), {length, 50, 1, 1}), floats(trial, {length, 2, 1, 1})});
    };
    check(3, build, info(GetParam()).quantized ? 1e-4 : float_tolerance);
}

INSTANTIATE_TEST_SUITE_P(, HexagonWeights,
                         ::testing::Values(Type::f32, Type::f16, Type::bf16, Type::q4_0, Type::q8_0, Type::q6_k),
                         [](const auto& each) { return std::string(describe(each.param)); });

/// Some rows are hidden altogether.
ir::TensorId maybe_mask(Trial& trial, Type type, int64_t keys, int64_t queries, int64_t heads) {
    if (trial.number(0, 3) == 0) return ir::none;
    return drawn(trial, type, {keys, queries + 1, trial.coin() ? heads : 1, 1},
                 [&](int64_t i) { return i / keys == 1 || trial.coin() ? -INFINITY : trial.normal(1)[0]; });
}

ir::TensorId maybe_sinks(Trial& trial, int64_t heads) {
    return trial.coin() ? floats(trial, {heads, 1, 1, 1}) : ir::none;
}

TEST(HexagonKernels, SoftMax) {
    check(12, [](Trial& trial) {
        const ir::Shape shape = any_shape(trial);
        const Type mask_type = trial.one_of({Type::f16, Type::f32});
        return trial.apply(ir::SoftMax{0.7F, 0},
                           {floats(trial, shape), maybe_mask(trial, mask_type, shape[0], shape[1], shape[2]),
                            maybe_sinks(trial, shape[2])});
    });
}

TEST(HexagonKernels, FlashAttention) {
    check(16, [](Trial& trial) {
        const ir::Shape k{32 * trial.number(1, 9), trial.number(1, 40), trial.number(1, 2), trial.number(1, 2)};
        const ir::Shape q{k[0], trial.number(1, 3), k[2] * trial.number(1, 3), k[3]};
        const ir::Shape v{32 * trial.number(1, 3), k[1], trial.coin() ? k[2] : 1, k[3]};
        const auto cache = [&](const ir::Shape& shape) {
            return trial.tensor(trial.one_of({Type::f16, Type::f32, Type::q8_0, Type::q4_0}), shape);
        };
        return trial.apply(ir::FlashAttention{0.1F, 0, trial.one_of({0.F, 3.F})},
                           {floats(trial, q), cache(k), cache(v), maybe_mask(trial, Type::f16, k[1], q[1], q[2]),
                            maybe_sinks(trial, q[2])});
    });
}

// The reference rounds each angle many times over, and the DSP once, so they drift apart as positions grow.
TEST(HexagonKernels, RopeInEveryMode) {
    const auto build = [](Trial& trial) {
        ir::Rope op{static_cast<ir::RopeMode>(trial.number(0, 4)), 32, trial.one_of({1e4F, 1e7F})};
        op.sections = {6, 5, 4, 1};
        op.inverse = trial.coin();
        if (trial.coin()) op = {op.mode, op.dims, op.base, 0.25F, 1.1F, 1, 32, 1, 64, op.sections};
        const ir::Shape shape{op.mode == ir::RopeMode::vision ? 64 : trial.one_of({32, 50}), 3, trial.number(1, 4), 2};
        const ir::TensorId positions = drawn(trial, Type::i32, {shape[2] * op.coordinates(), 1, 1, 1},
                                             [&](int64_t) { return static_cast<float>(trial.number(-20, 2000)); });
        const auto factor = [](int64_t i) { return static_cast<float>(1 + i % 4); };
        return trial.apply(op, {floats(trial, shape), positions,
                                trial.coin() ? drawn(trial, Type::f32, {op.pairs(), 1, 1, 1}, factor) : ir::none});
    };
    check(30, build, 1e-8);
}

TEST(HexagonKernels, ConvolvesEachChannel) {
    check(6, [](Trial& trial) {
        const int64_t taps = trial.number(1, 5);
        const int64_t channels = any_shape(trial)[0];
        const ir::Shape x{taps - 1 + trial.number(1, 4), channels, trial.number(1, 2), 1};
        return trial.apply(ir::SsmConv{}, {floats(trial, x), floats(trial, {taps, channels, 1, 1})});
    });
}

TEST(HexagonKernels, GatedDeltaRule) {
    check(10, [](Trial& trial) {
        const int64_t d = trial.number(2, 40);
        const ir::Shape v{d, 2 * trial.number(1, 2), trial.number(1, 5), trial.number(1, 2)};
        const ir::Shape k{d, trial.number(1, 2), v[2], trial.coin() ? v[3] : 1};
        const auto scaled = [&](const ir::Shape& shape, float scale) {
            return drawn(trial, Type::f32, shape,
                         [&](int64_t) { return scale * static_cast<float>(trial.number(0, 99)); });
        };
        return trial.apply(ir::GatedDeltaNet{},
                           {floats(trial, k), scaled(k, 0.002F), floats(trial, v),
                            scaled({trial.coin() ? 1 : d, v[1], v[2], v[3]}, -0.02F),
                            scaled({1, v[1], v[2], v[3]}, 0.01F), floats(trial, {d * d * v[1], 1, v[3], 1})});
    });
}

TEST(HexagonKernels, AnIndexOutOfRangeIsAnErrorAndTheDspGoesOn) {
    for (const float index : {7.F, -1.F, 6.F}) {
        Trial trial(0);
        trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {8, 7, 1, 1}),
                                               trial.tensor(Type::i32, {2, 1, 1, 1}, {0, index}, Spacing::dense)}));
        if (index == 6) {
            EXPECT_EQ(trial.run(dsp<3>()), trial.expected());
        } else {
            EXPECT_THROW(trial.run(dsp<3>()), Error);
        }
    }
}

}  // namespace
}  // namespace tenon::testing
