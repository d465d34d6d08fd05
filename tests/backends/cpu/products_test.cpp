#include <bit>
#include <cmath>

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

/// Weights of one or two bits that are stored with 128 added lose the most, when that is undone in floats.
constexpr double exact_tolerance = 1e-9;

class CpuProduct : public ::testing::TestWithParam<Type> {};

TEST_P(CpuProduct, OfOneMatrix) {
    check_kernels(
        16, exact_tolerance, [&](Trial& trial) { cases::product(trial, GetParam()); }, GetParam());
}

TEST_P(CpuProduct, OfBatchesThatShareMatrices) {
    check_kernels(
        8, exact_tolerance, [&](Trial& trial) { cases::batched_product(trial, GetParam()); }, GetParam());
}

TEST_P(CpuProduct, OfChosenExperts) {
    check_kernels(
        8, exact_tolerance, [&](Trial& trial) { cases::expert_product(trial, GetParam()); }, GetParam());
}

TEST_P(CpuProduct, OfRowsThatOutgrowTheFirstLevelCache) {
    const auto build = [&](Trial& trial) {
        const int64_t block = info(GetParam()).block_elements;
        const int64_t length = trial.number(1000, 5000) / block * block;
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(GetParam(), {length, 35, 1, 1}, Spacing::dense),
                                              cases::exact_activations(trial, {length, trial.number(9, 20), 1, 1})}));
    };
    check_kernels(3, exact_tolerance, build, GetParam());
}

TEST_P(CpuProduct, OfColumnsAsAnOuterProduct) {
    check_kernels(3, float_tolerance, [&](Trial& trial) {
        const int64_t block = info(GetParam()).block_elements;
        const int64_t terms = trial.one_of({1, 7, 140});
        trial.keep(trial.apply(ir::OutProd{},
                               {trial.tensor(GetParam(), {block * trial.number(1, 600 / block), terms, 1, 1}),
                                trial.tensor(Type::f32, {trial.one_of({5, 100}), terms, trial.number(1, 2), 1})}));
    });
}

INSTANTIATE_TEST_SUITE_P(Types, CpuProduct, ::testing::ValuesIn(weight_types()),
                         [](const auto& test) { return std::string(describe(test.param)); });

void build_projection(Trial& trial, std::initializer_list<Type> types) {
    cases::projection(trial, types);
    ASSERT_EQ(trial.compiled(cpu::device(), true).ops.front().step_size, trial.program().ops.size());
}

TEST(CpuProjection, OfFloatWeights) {
    check_kernels(40, float_tolerance, [](Trial& trial) { build_projection(trial, {Type::f32, Type::f16}); });
}

TEST(CpuProjection, OfBf16Weights) {
    check_kernels(20, bf16_tolerance, [](Trial& trial) { build_projection(trial, {Type::bf16}); });
}

TEST(CpuProjection, OfBf16WeightsAmongOtherFloats) {
    check_kernels(20, bf16_tolerance, [](Trial& trial) {
        cases::projection(trial, {Type::f32, Type::f16, Type::bf16});
    });
}

TEST(CpuProjection, OnlyInstructionSetsWithBf16RoundActivationsAndToNearestEven) {
    // BF16 has steps of 2^-7 between 1 and 2.
    const Values x{1 + 0x1p-10F, 1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x7p-10F};
    const Values rounded{1, 1, 1 + 0x1p-6F, -1 - 0x1p-7F};
    Trial trial(0);
    trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(Type::bf16, {1, 1, 1, 1}, Values{1}, Spacing::dense),
                                          trial.tensor(Type::f32, {1, 4, 1, 1}, x, Spacing::dense)}));
    for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
        const std::string_view name = kernels.name;
        EXPECT_EQ(trial.run(*cpu::make_device(kernels)), name.ends_with("bf16") || name.ends_with("zen") ? rounded : x)
            << name;
    }
}

TEST(CpuProjection, OfLongFloatRowsWithEachCountOfColumnsUpToPanels) {
    for (const Type type : {Type::f32, Type::f16, Type::bf16}) {
        for (int64_t columns = 1; columns <= 25; ++columns) {
            check_kernels(1, float_tolerance, [&](Trial& trial) {
                const int64_t length = 1003 + 53 * columns;
                trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {length, 3 + 37 * columns % 140, 1, 1}),
                                                      cases::exact_activations(trial, {length, columns, 1, 1})}));
            });
        }
    }
}

TEST(CpuProjection, AFloatRowOfOddLengthTakesNothingFromTheNext) {
    for (const Type type : {Type::f32, Type::f16, Type::bf16}) {
        for (const int64_t length : {1, 31, 33, 2049}) {
            for (const int64_t columns : {1, 2, 7, 40}) {
                check_kernels(1, bf16_tolerance, [&](Trial& trial) {
                    Values weights = trial.normal(length * 37);
                    Values x = trial.normal(length * columns);
                    weights[length * 5] = NAN;
                    if (columns > 1) x[length] = NAN;
                    trial.keep(trial.apply(ir::MulMat{},
                                           {trial.tensor(type, {length, 37, 1, 1}, weights, Spacing::dense),
                                            trial.tensor(Type::f32, {length, columns, 1, 1}, x, Spacing::dense)}));
                });
            }
        }
    }
}

TEST(CpuProjection, OfMixedQuantizedWeights) {
    check_kernels(60, quantized_tolerance, [](Trial& trial) {
        build_projection(trial, {Type::q4_0, Type::q8_0, Type::q4_k, Type::q6_k, Type::q5_1});
    });
}

TEST(CpuProjection, WeightsThatRoundActivationsDifferentlyGiveTheBitsThatTheyGiveAlone) {
    for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
        const auto device = cpu::make_device(kernels);
        for (const int64_t tokens : {1, 5, 40}) {
            Trial trial(0);
            const ir::TensorId x = trial.tensor(Type::f32, {512, 1, tokens, 1}, Spacing::dense);
            // One expert has enough rows for a panel, and the others have too few.
            Values choices(tokens);
            for (int64_t i = 0; i < tokens; ++i) choices[i] = static_cast<float>(i % 4 == 0 ? 1 + i / 4 % 2 : 0);
            const ir::TensorId ids = trial.tensor(Type::i32, {1, tokens, 1, 1}, choices, Spacing::dense);
            for (const Type type : {Type::q4_k, Type::q6_k, Type::q5_k}) {
                trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {512, 70, 1, 1}), x}));
                trial.keep(trial.apply(ir::MulMatId{}, {trial.tensor(type, {512, 70, 3, 1}), x, ids}));
            }
            ASSERT_EQ(trial.compiled(*device, true).ops.front().step_size, 3);
            const Values fused = trial.run(*device, {.threads = 2, .fused = true});
            EXPECT_TRUE(same_bits(fused, trial.run(*device, {.fused = false}))) << kernels.name;
            EXPECT_LE(relative_error(fused, trial.expected()), quantized_tolerance) << kernels.name;
        }
    }
}

TEST(CpuProjection, OfEnoughColumnsToBeSharedInHalves) {
    check_kernels(6, exact_tolerance, [](Trial& trial) {
        const ir::Shape weights{64, 40, trial.number(1, 2), trial.number(1, 2)};
        const int64_t repeats = trial.one_of({1, 3});
        const ir::Shape x{64, trial.number(386, 420) / repeats, weights[2], weights[3] * repeats};
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(Type::q8_0, weights), cases::exact_activations(trial, x)}));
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

TEST(CpuProjection, ARunOfLargeActivationsAndALongF16RowGiveFiniteSums) {
    for (const Type type : {Type::q4_1, Type::q4_k, Type::f16}) {
        for (const int64_t columns : {1, 40}) {
            check_kernels(1, quantized_tolerance, [&](Trial& trial) { cases::large_sums(trial, type, columns); });
        }
    }
}

TEST(CpuProjection, ActivationsAsLargeInOneSignAsInTheOtherDoNotWrapAround) {
    for (const Type type : {Type::q3_k, Type::q4_k, Type::q5_k, Type::iq3_s}) {
        check_kernels(4, quantized_tolerance, [&](Trial& trial) {
            const int64_t columns = trial.one_of({2, 60});
            Values x(512 * columns);
            for (float& value : x) value = trial.one_of({-5.0F, -4.9F, 4.9F, 5.0F});
            trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {512, 50, 1, 1}),
                                                  trial.tensor(Type::f32, {512, columns, 1, 1}, x, Spacing::dense)}));
        });
    }
}

TEST(CpuProjection, ANanOrAZeroColumnAffectsOnlyItself) {
    check_kernels(16, quantized_tolerance, [](Trial& trial) {
        const Type type = trial.one_of({Type::q4_0, Type::q4_k});
        const int64_t length = 3 * info(type).block_elements;
        const int64_t columns = trial.one_of({3, 20});
        Values x = trial.normal(length * columns);
        x[40] = trial.one_of({NAN, -NAN});
        std::fill_n(x.begin() + length, length, 0.0F);
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {length, 40, 1, 1}),
                                              trial.tensor(Type::f32, {length, columns, 1, 1}, x, Spacing::dense)}));
    });
}

TEST(CpuProducts, AHadamardMatrixIsAppliedAsATransform) {
    check_kernels(16, float_tolerance, [](Trial& trial) {
        const int64_t n = int64_t{1} << trial.number(2, 9);
        Values matrix(n * n);
        for (int64_t i = 0; i < n * n; ++i) {
            const bool is_negative = std::popcount(static_cast<uint64_t>(i / n & i % n)) % 2 == 1;
            matrix[i] = (is_negative ? -1.0F : 1.0F) / std::sqrt(static_cast<float>(n));
        }
        const ir::Shape shape{n, trial.number(1, 40), trial.number(1, 2), 1};
        const ir::TensorId product =
            trial.apply(ir::MulMat{true}, {trial.tensor(Type::f32, {n, n, 1, 1}, matrix, Spacing::dense),
                                           trial.tensor(trial.one_of({Type::f32, Type::f16}), shape)});
        trial.keep(trial.apply(ir::Add{}, {product, trial.tensor(Type::f32, shape)}));
    });
}

TEST(CpuProducts, FewRowsWithManyColumns) {
    check_kernels(10, float_tolerance, [](Trial& trial) {
        const int64_t length = trial.number(65, 700);
        trial.keep(trial.apply(ir::MulMat{},
                               {trial.tensor(trial.one_of({Type::f32, Type::f16}), {length, trial.number(1, 8), 1, 1}),
                                trial.tensor(Type::f32, {length, trial.number(20, 300), 1, 1})}));
    });
}

TEST(CpuProducts, SolvesTriangularSystems) {
    check_kernels(16, float_tolerance, [](Trial& trial) {
        const int64_t n = trial.number(1, 70);
        Values a = trial.normal(n * n * 2, 0.1F);
        for (int64_t i = 0; i < n * n * 2; ++i) {
            if (i % n >= i / n % n) a[i] = i % n == i / n % n ? a[i] + 2 : NAN;
        }
        trial.keep(trial.apply(ir::SolveTriangular{}, {trial.tensor(Type::f32, {n, n, 2, 1}, a, Spacing::scattered),
                                                       trial.tensor(Type::f32, {trial.number(1, 300), n, 2, 1})}));
    });
}

}  // namespace
}  // namespace tenon::testing
