#include <cmath>

#include "kernel_check.h"

namespace tenon::testing {
namespace {

Spacing either_spacing(Trial& trial) {
    return trial.one_of({Spacing::dense, Spacing::scattered});
}

ir::TensorId random_floats(Trial& trial) {
    return trial.tensor(Type::f32, random_shape(trial), either_spacing(trial));
}

ir::TensorId wide_floats(Trial& trial, const ir::Shape& shape) {
    Values values = trial.normal(ir::TensorType{Type::f32, shape}.elements(), 4);
    values.front() = trial.one_of({0.0F, -200.0F, 30.0F, NAN});
    return trial.tensor(Type::f32, shape, values, either_spacing(trial));
}

TEST(CpuRows, ArithmeticRepeatsItsSecondOperand) {
    check_kernels(80, 0, [](Trial& trial) {
        ir::Shape small = random_shape(trial);
        ir::Shape large = small;
        for (int axis = 0; axis < ir::max_dims; ++axis) {
            const int64_t choice = trial.number(0, 5);
            if (choice == 0) small[axis] = 1;
            if (choice == 1) large[axis] *= 2;
        }
        const Spacing spacing = either_spacing(trial);
        const std::vector operands{trial.tensor(Type::f32, large, spacing), trial.tensor(Type::f32, small, spacing)};
        trial.keep(trial.apply(ir::Add{}, operands));
        trial.keep(trial.apply(ir::Sub{}, operands));
        trial.keep(trial.apply(ir::Mul{}, operands));
        trial.keep(trial.apply(ir::Div{}, operands, operands[0]));
    });
}

TEST(CpuRows, Scale) {
    check_kernels(20, float_tolerance, [](Trial& trial) {
        trial.keep(trial.apply(ir::Scale{1.7F, -0.3F}, {random_floats(trial)}));
    });
}

TEST(CpuRows, Activations) {
    using F = ir::UnaryFunction;
    for (const F function : {F::relu, F::sigmoid, F::silu, F::gelu, F::gelu_erf, F::gelu_quick}) {
        check_kernels(12, float_tolerance, [&](Trial& trial) {
            trial.keep(trial.apply(ir::Unary{function}, {wide_floats(trial, random_shape(trial))}));
        });
    }
}

TEST(CpuRows, GatedUnitsFromOneTensorOrTwo) {
    using F = ir::GluFunction;
    for (const F function : {F::reglu, F::swiglu, F::geglu, F::geglu_erf, F::geglu_quick}) {
        check_kernels(10, float_tolerance, [&](Trial& trial) {
            ir::Shape shape = random_shape(trial);
            trial.keep(trial.apply(ir::Glu{function}, {wide_floats(trial, shape), trial.tensor(Type::f32, shape)}));
            shape[0] *= 2;
            trial.keep(trial.apply(ir::Glu{function, trial.coin()}, {trial.tensor(Type::f32, shape)}));
        });
    }
}

TEST(CpuRows, Norms) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const ir::TensorId x = random_floats(trial);
        trial.keep(trial.apply(ir::Norm{1e-5F}, {x}));
        trial.keep(trial.apply(ir::RmsNorm{1e-2F}, {x}));
        trial.keep(trial.apply(ir::L2Norm{trial.one_of({1e-6F, 10.0F})}, {x}));
    });
}

TEST(CpuRows, NormsFusedWithWeightAndBias) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const ir::TensorId x = random_floats(trial);
        const ir::Shape row{trial.layout(x).shape[0], 1, 1, 1};
        ir::TensorId y = trial.coin() ? trial.apply(ir::Norm{1e-5F}, {x}) : trial.apply(ir::RmsNorm{1e-5F}, {x});
        y = trial.apply(ir::Mul{}, {y, trial.tensor(Type::f32, row)});
        trial.keep(trial.coin() ? y : trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, row)}));
    });
}

TEST(CpuRows, SoftMaxWithMasksSlopesAndSinks) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const ir::Shape shape = random_shape(trial);
        ir::TensorId mask = ir::none;
        if (trial.coin()) {
            const ir::Shape covered{shape[0], shape[1] + 2, trial.one_of({int64_t{1}, shape[2]}), 1};
            Values biases = trial.normal(covered[0] * covered[1] * covered[2]);
            for (float& bias : biases) bias = trial.coin() ? -INFINITY : bias;
            mask = trial.tensor(trial.one_of({Type::f16, Type::f32}), covered, biases, Spacing::scattered);
        }
        const ir::TensorId sinks = trial.coin() ? trial.tensor(Type::f32, {shape[2], 1, 1, 1}) : ir::none;
        const float max_bias = mask != ir::none && trial.coin() ? 8 : 0;
        trial.keep(trial.apply(ir::SoftMax{2.5F, max_bias}, {trial.tensor(Type::f32, shape), mask, sinks}));
    });
}

TEST(CpuRows, RopeInEveryMode) {
    using M = ir::RopeMode;
    check_kernels(60, float_tolerance, [](Trial& trial) {
        ir::Rope rope{trial.one_of({M::adjacent, M::halves, M::sections, M::interleaved_sections, M::vision}),
                      2 * static_cast<int32_t>(trial.number(1, 40))};
        rope.sections = {5, 3, 2, 1};
        const ir::Shape shape{2 * rope.pairs() + 2 * trial.number(0, 3), trial.number(1, 9), trial.number(1, 70),
                              trial.number(1, 2)};
        Values places(shape[2] * rope.coordinates());
        for (float& place : places) place = static_cast<float>(trial.number(-3, 2000));
        const ir::TensorId positions = trial.tensor(Type::i32, {std::ssize(places), 1, 1, 1}, places, Spacing::dense);

        // More variants than the cache of angles has room for, and the first again.
        const ir::TensorId x = trial.tensor(Type::f32, shape);
        for (const float factor : {1.0F, 2.0F, 3.0F, 1.0F}) {
            const ir::TensorId factors =
                trial.tensor(Type::f32, {rope.pairs(), 1, 1, 1}, Values(rope.pairs(), factor), Spacing::dense);
            trial.keep(trial.apply(rope, {x, positions, factors}));
            rope.inverse = !rope.inverse;
            trial.keep(trial.apply(rope, {x, positions}));
        }
        trial.keep(trial.apply(rope, {x, positions}, x));
    });
}

}  // namespace
}  // namespace tenon::testing
