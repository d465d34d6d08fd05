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
