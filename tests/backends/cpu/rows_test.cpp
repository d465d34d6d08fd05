#include <cmath>

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "kernel_check.h"
#include "support/extreme_cases.h"

namespace tenon::testing {
namespace {

TEST(CpuRows, ArithmeticRepeatsItsSecondOperand) {
    check_kernels(80, 0, cases::arithmetic);
}

TEST(CpuRows, Scale) {
    check_kernels(20, float_tolerance, cases::scale);
}

TEST(CpuRows, Clamp) {
    check_kernels(10, 0, [](Trial& trial) {
        trial.keep(trial.apply(ir::Clamp{-0.5F, 1}, {trial.tensor(Type::f32, {trial.number(1, 100), 3, 2, 1})}));
    });
}

TEST(CpuRows, HyperConnections) {
    check_kernels(30, float_tolerance, cases::hyper_connection);
}

TEST(CpuRows, Col2ImWithTapsThatOverlapOrLeaveGaps) {
    check_kernels(40, float_tolerance, cases::col2im);
}

TEST(CpuRows, Activations) {
    using F = ir::UnaryFunction;
    for (const F function : {F::relu, F::sigmoid, F::silu, F::gelu, F::gelu_erf, F::gelu_quick}) {
        check_kernels(12, float_tolerance, [&](Trial& trial) { cases::activation(trial, function); });
    }
}

TEST(CpuRows, OtherFunctionsWithVectorLoops) {
    using F = ir::UnaryFunction;
    for (const F function :
         {F::abs, F::sign, F::negate, F::step, F::square, F::leaky_relu, F::hard_sigmoid, F::hard_swish, F::tanh}) {
        check_kernels(4, float_tolerance, [&](Trial& trial) {
            Values x = trial.normal(trial.number(1, 90), 3);
            x.insert(x.end(), {0, INFINITY, NAN});
            trial.keep(trial.apply(ir::Unary{function, 0.1F},
                                   {trial.tensor(Type::f32, {std::ssize(x), 1, 1, 1}, x, Spacing::dense)}));
        });
    }
}

TEST(CpuRows, FunctionsAreRightInEachElementOverTheWholeRange) {
    using F = ir::UnaryFunction;
    Values x{0,     -0.0F, 0.5F, -0.5F, 0x1.fffffep-2F, 1.5F,     -2.5F,     8388607.5F, -8388609.0F,
             88.7F, 88.8F, -103, 1e30F, -1e30F,         INFINITY, -INFINITY, NAN};
    for (int i = 0; i < 1200; ++i)
        x.push_back(std::pow(1.02F, static_cast<float>(i - 960)) * (i % 2 == 0 ? 1.0F : -1.0F));
    for (const auto& [function, tolerance] : std::initializer_list<std::pair<F, float>>{{F::floor, 0},
                                                                                        {F::ceil, 0},
                                                                                        {F::round, 0},
                                                                                        {F::trunc, 0},
                                                                                        {F::sqrt, 0},
                                                                                        {F::log, 0},
                                                                                        {F::exp, 4e-7F},
                                                                                        {F::expm1, 8e-7F},
                                                                                        {F::elu, 8e-7F},
                                                                                        {F::softplus, 8e-7F}}) {
        Trial trial(0);
        trial.keep(
            trial.apply(ir::Unary{function}, {trial.tensor(Type::f32, {std::ssize(x), 1, 1, 1}, x, Spacing::dense)}));
        const Values expected = trial.expected();
        for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
            const Values actual = trial.run(*cpu::make_device(kernels));
            for (size_t i = 0; i < x.size(); ++i) {
                if (std::isnan(expected[i]) && std::isnan(actual[i])) continue;
                const bool is_near = std::isfinite(expected[i]) &&
                                     std::abs(actual[i] - expected[i]) <= tolerance * (std::abs(expected[i]) + 1e-38F);
                ASSERT_TRUE((is_near || actual[i] == expected[i]) &&
                            std::signbit(actual[i]) == std::signbit(expected[i]))
                    << kernels.name << ", function " << static_cast<int>(function) << " of " << x[i] << ": "
                    << actual[i] << ", not " << expected[i];
            }
        }
    }
}

TEST(CpuRows, RowsOfHalfPrecision) {
    // A few results lie so near the middle between two halves that they are rounded the other way.
    check_kernels(40, 1e-7, [](Trial& trial) {
        const Type type = trial.one_of({Type::f16, Type::bf16});
        const ir::Shape shape{2 * trial.one_of({trial.number(1, 40), int64_t{2500}}), trial.number(2, 5), 3, 1};
        const auto in = [&] { return trial.tensor(type, shape, trial.one_of({Spacing::dense, Spacing::scattered})); };
        const ir::Shape repeated{trial.one_of({int64_t{1}, shape[0] / 2, shape[0]}), 1, 3, 1};
        trial.keep(trial.apply(ir::Sub{}, {in(), in()}));
        trial.keep(trial.apply(ir::Mul{}, {in(), trial.tensor(trial.one_of({type, Type::f32}), repeated)}));
        trial.keep(trial.apply(ir::Add{}, {trial.tensor(Type::f32, shape), in()}));
        trial.keep(trial.apply(ir::Scale{0.5F, 1}, {trial.apply(ir::Clamp{-1, 2}, {in()})}));
        trial.keep(trial.apply(ir::Unary{trial.one_of({ir::UnaryFunction::silu, ir::UnaryFunction::sin})}, {in()}));
        trial.keep(trial.apply(ir::Glu{ir::GluFunction::swiglu, trial.coin()}, {in()}));
        trial.keep(trial.apply(ir::Glu{ir::GluFunction::geglu}, {in(), in()}));
        trial.keep(trial.apply(ir::RmsNorm{1e-5F}, {in()}));
        const ir::Rope rope{trial.one_of({ir::RopeMode::adjacent, ir::RopeMode::halves}),
                            2 * static_cast<int32_t>(trial.number(1, shape[0] / 2))};
        trial.keep(trial.apply(rope, {in(), trial.tensor(Type::i32, {3, 1, 1, 1}, {4, 0, 90}, Spacing::dense)}));
    });
}

TEST(CpuRows, ExpertsBiasesSkipSlotsWithoutAnExpert) {
    check_kernels(10, 0, [](Trial& trial) {
        const ir::Shape shape{trial.number(1, 200), trial.number(1, 4), trial.number(1, 40), 1};
        Values ids(shape[1] * shape[2]);
        for (float& id : ids) id = static_cast<float>(trial.number(ir::no_expert, 4));
        trial.keep(
            trial.apply(ir::AddId{}, {trial.tensor(Type::f32, shape), trial.tensor(Type::f32, {shape[0], 5, 1, 1}),
                                      trial.tensor(Type::i32, {shape[1], shape[2], 1, 1}, ids, Spacing::scattered)}));
    });
}

TEST(CpuRows, SumsKeepSmallTermsBesideLargeOnes) {
    check_kernels(20, float_tolerance, [](Trial& trial) {
        const ir::Shape shape{trial.one_of({trial.number(3, 90), int64_t{5000}}), trial.number(1, 6), 2, 1};
        Values values = trial.normal(shape[0] * shape[1] * 2);
        values[0] = 1e6F;
        values[shape[0] - 1] = -1e6F;
        const ir::TensorId x =
            trial.tensor(Type::f32, shape, values, trial.one_of({Spacing::dense, Spacing::scattered}));
        trial.keep(trial.apply(ir::Sum{}, {x}));
        trial.keep(trial.apply(ir::SumRows{}, {x}));
        trial.keep(trial.apply(ir::Mean{}, {x}));
    });
}

TEST(CpuRows, HyperConnectionsMixingWeights) {
    check_kernels(20, float_tolerance, [](Trial& trial) {
        const auto streams = trial.one_of<int64_t>({4, trial.number(1, 15)});
        const int64_t length = (2 + streams) * streams;
        trial.keep(trial.apply(ir::HyperConnectionWeights{1e-3F, trial.one_of({1, 20})},
                               {trial.tensor(Type::f32, {length, trial.number(1, 70), 1, 1}),
                                trial.tensor(Type::f32, {3, 1, 1, 1}), trial.tensor(Type::f32, {length, 1, 1, 1})}));
    });
}

TEST(CpuRows, TheLargestFewOfLongRowsInAnyOrder) {
    check_kernels(60, 0, [](Trial& trial) {
        const int64_t length = trial.one_of({trial.number(30, 300), trial.number(300, 40000)});
        Values x = trial.normal(length);
        switch (trial.number(0, 4)) {
            case 0: std::ranges::sort(x); break;
            case 1:
                for (float& value : x) value = std::round(value);
                break;
            case 2:
                for (float& value : x) value = value > 2.5F ? value : trial.one_of({NAN, NAN, -INFINITY});
                break;
            case 3:
                for (float& value : x) value = value > 2.5F ? value : NAN;
                break;
            default: break;
        }
        const ir::TopK op{trial.one_of({int64_t{1}, trial.number(2, 20), trial.number(1, length)})};
        trial.keep(trial.apply(op, {trial.tensor(Type::f32, {length, 1, 1, 1}, x, Spacing::dense)}));
    });
}

TEST(CpuRows, SortsKeepEqualsInOrderAndPutNansLast) {
    check_kernels(30, 0, [](Trial& trial) {
        const ir::Shape shape{trial.one_of({trial.number(1, 90), trial.number(180, 200), int64_t{2000}}), 3, 1, 1};
        Values x = trial.normal(shape[0] * shape[1]);
        for (float& value : x) value = trial.one_of({value, value, value, 0.0F, -0.0F, 1.0F, NAN, INFINITY, -INFINITY});
        const ir::TensorId rows = trial.tensor(Type::f32, shape, x, Spacing::scattered);
        trial.keep(trial.apply(ir::Argsort{trial.coin()}, {rows}));
        trial.keep(trial.apply(ir::TopK{trial.one_of({int64_t{1}, trial.number(1, std::min<int64_t>(shape[0], 62))})},
                               {rows}));
    });
}

TEST(CpuRows, GatedUnitsFromOneTensorOrTwo) {
    using F = ir::GluFunction;
    for (const F function :
         {F::reglu, F::swiglu, F::geglu, F::geglu_erf, F::geglu_quick, F::swiglu_oai, F::swiglu_clamp}) {
        check_kernels(10, float_tolerance, [&](Trial& trial) { cases::gated_unit(trial, function); });
    }
}

TEST(CpuRows, Norms) {
    check_kernels(30, float_tolerance, cases::norms);
}

TEST(CpuRows, ExtremeValues) {
    for (const auto& builders : {cases::extreme_norms(), cases::extreme_attention()}) {
        for (const auto& build : builders) check_kernels(2, float_tolerance, build);
    }
}

TEST(CpuRows, NormsFusedWithWeightAndBias) {
    check_kernels(30, float_tolerance, cases::scaled_norm);
}

TEST(CpuRows, SoftMaxWithMasksSlopesAndSinks) {
    check_kernels(60, float_tolerance, cases::soft_max);
}

TEST(CpuRows, RopeInEveryMode) {
    check_kernels(60, float_tolerance, cases::rope);
}

}  // namespace
}  // namespace tenon::testing
