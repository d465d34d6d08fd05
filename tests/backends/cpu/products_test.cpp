#include <cmath>

#include "backends/cpu/device.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

std::vector<Type> weight_types() {
    std::vector<Type> types{Type::f32, Type::f16, Type::bf16};
    for (const TypeInfo& type : all_types()) {
        if (type.quantized) types.push_back(type.type);
    }
    return types;
}

int64_t row_length(Trial& trial, Type type) {
    const int64_t block = info(type).block_elements;
    return block == 1 ? trial.one_of({trial.number(1, 100), trial.number(1000, 1100)})
                      : block * trial.number(1, 768 / block);
}

/// One column, a few, just enough for panels, and more than one tile.
int64_t column_count(Trial& trial) {
    return trial.one_of({int64_t{1}, trial.number(2, 8), trial.number(9, 30), trial.number(95, 110)});
}

/// Whole numbers whose every block reaches 127, so that rounding them to 8 bits loses nothing. That leaves no
/// error for a fault in a kernel to hide behind.
ir::TensorId exact_activations(Trial& trial, const ir::Shape& shape, Type type = Type::f32) {
    Values values(ir::TensorType{type, shape}.elements());
    float scale = 1;
    for (size_t i = 0; i < values.size(); ++i) {
        if (i % 32 == 0) scale = trial.one_of({0.25F, 0.5F, -1.0F});
        values[i] = scale * static_cast<float>(i % 32 == i / 32 % 32 ? 127 : trial.number(-127, 127));
    }
    return trial.tensor(type, shape, values, trial.one_of({Spacing::dense, Spacing::scattered}));
}

/// Weights of one or two bits that are stored with 128 added lose the most, when that is undone in floats.
constexpr double exact_tolerance = 1e-9;

class CpuProduct : public ::testing::TestWithParam<Type> {};

TEST_P(CpuProduct, OfOneMatrix) {
    check_kernels(16, exact_tolerance, [](Trial& trial) {
        const int64_t length = row_length(trial, GetParam());
        const ir::TensorId weights = trial.tensor(GetParam(), {length, trial.number(3, 100), 1, 1},
                                                  trial.one_of({Spacing::dense, Spacing::scattered}));
        trial.keep(trial.apply(ir::MulMat{}, {weights, exact_activations(trial, {length, column_count(trial), 1, 1})}));
    });
}

TEST_P(CpuProduct, OfBatchesThatShareMatrices) {
    check_kernels(8, exact_tolerance, [](Trial& trial) {
        const ir::Shape weights{row_length(trial, GetParam()), trial.number(1, 40), trial.number(1, 2),
                                trial.number(1, 2)};
        const ir::Shape x{weights[0], trial.number(1, 9), weights[2] * trial.number(1, 3),
                          weights[3] * trial.number(1, 2)};
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(GetParam(), weights),
                                              exact_activations(trial, x, trial.one_of({Type::f32, Type::f16}))}));
    });
}

TEST_P(CpuProduct, OfChosenExperts) {
    check_kernels(8, exact_tolerance, [](Trial& trial) {
        const ir::Shape experts{row_length(trial, GetParam()), trial.number(1, 40), trial.number(1, 6), 1};
        const ir::Shape choices{trial.number(1, 3), column_count(trial), 1, 1};
        Values ids(choices[0] * choices[1]);
        for (float& id : ids) id = static_cast<float>(trial.coin() ? 0 : trial.number(0, experts[2] - 1));
        const ir::Shape x{experts[0], trial.coin() ? 1 : choices[0], choices[1], 1};
        trial.keep(trial.apply(ir::MulMatId{}, {trial.tensor(GetParam(), experts), exact_activations(trial, x),
                                                trial.tensor(Type::i32, choices, ids, Spacing::scattered)}));
    });
}

INSTANTIATE_TEST_SUITE_P(Types, CpuProduct, ::testing::ValuesIn(weight_types()),
                         [](const auto& test) { return std::string(describe(test.param)); });

/// A norm, then products of its result with biases or residuals, and perhaps a gate.
void build_projection(Trial& trial, std::initializer_list<Type> types) {
    const ir::Shape shape{256 * trial.number(1, 2), column_count(trial), 1, 1};
    ir::TensorId x = trial.tensor(Type::f32, shape);
    if (trial.coin()) {
        x = trial.apply(ir::Mul{},
                        {trial.apply(ir::RmsNorm{1e-5F}, {x}), trial.tensor(Type::f32, {shape[0], 1, 1, 1})});
    }
    const auto product = [&](int64_t rows) {
        const ir::TensorId y =
            trial.apply(ir::MulMat{}, {trial.tensor(trial.one_of(types), {shape[0], rows, 1, 1}), x});
        if (trial.coin()) return y;
        return trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, {rows, trial.coin() ? 1 : shape[1], 1, 1})});
    };
    if (trial.coin()) {
        for (int64_t i = trial.number(1, 4); i > 0; --i) trial.keep(product(trial.number(20, 90)));
    } else {
        const int64_t rows = trial.number(50, 120);
        std::vector operands{product(rows), product(rows)};
        if (trial.coin()) std::swap(operands[0], operands[1]);
        trial.keep(trial.apply(ir::Glu{trial.one_of({ir::GluFunction::swiglu, ir::GluFunction::geglu})}, operands));
    }
    ASSERT_EQ(trial.compiled(cpu::device(), true).ops.front().step_size, trial.program().ops.size());
}

TEST(CpuProjection, OfFloatWeights) {
    check_kernels(40, float_tolerance, [](Trial& trial) {
        build_projection(trial, {Type::f32, Type::f16, Type::bf16});
    });
}

TEST(CpuProjection, OfMixedQuantizedWeights) {
    check_kernels(60, quantized_tolerance, [](Trial& trial) {
        build_projection(trial, {Type::q4_0, Type::q8_0, Type::q4_k, Type::q6_k, Type::q5_1});
    });
}

TEST(CpuProjection, LargeActivationsAndLongRowsDoNotOverflow) {
    for (const Type type : {Type::q4_1, Type::q4_k, Type::q5_0, Type::q6_k, Type::q8_0, Type::f16}) {
        check_kernels(8, 1e-9, [&](Trial& trial) {
            const int64_t columns = trial.one_of({1, 20});
            const float weight = trial.one_of({-32.0F, 32.0F});
            Values weights(4096 * 2L, weight);
            for (size_t i = 0; i < weights.size(); i += 16) weights[i] = -0.99F * weight;
            trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {4096, 2, 1, 1}, weights, Spacing::dense),
                                                  trial.tensor(Type::f32, {4096, columns, 1, 1},
                                                               Values(4096 * columns, 3000), Spacing::dense)}));
        });
    }
}

TEST(CpuProjection, ANanOrAZeroColumnAffectsOnlyItself) {
    check_kernels(8, quantized_tolerance, [](Trial& trial) {
        const int64_t columns = trial.one_of({3, 20});
        Values x = trial.normal(96 * columns);
        x[40] = NAN;
        std::fill_n(x.begin() + 96, 96, 0.0F);
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(Type::q4_0, {96, 40, 1, 1}),
                                              trial.tensor(Type::f32, {96, columns, 1, 1}, x, Spacing::dense)}));
    });
}

}  // namespace
}  // namespace tenon::testing
