#include <cmath>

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
