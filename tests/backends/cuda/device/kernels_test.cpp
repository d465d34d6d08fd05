// The shared suite, and then each method of a product or of attention where its edges lie, at tolerances tight enough
// to show one wrong element.

#include <cmath>

#include "backends/cuda/device/agreement.h"
#include "backends/cuda/shim/shim.h"
#include "support/cases.h"
#include "support/device_suite.h"

namespace tenon::testing {
namespace {

INSTANTIATE_TEST_SUITE_P(
    Cuda, DeviceSuite,
    ::testing::Values(DeviceUnderTest{.find = shim_device<0>, .tolerance = 1e-10, .is_complete = true},
                      DeviceUnderTest{.find = shim_device<1>, .tolerance = 1e-10, .is_complete = true}));

TEST(CudaProducts, EveryTypeByEveryMethod) {
    Trial seeds(0);
    for (const Type type : weight_types) {
        for (const int64_t columns : {1, 7, 37, 64}) {
            Trial trial(seeds.number(0, 1000));
            // More than one piece for each lane where it is cheap, and never a whole number of tiles.
            const int64_t block = info(type).block_elements;
            const int64_t length = block == 1     ? trial.one_of({296, 301})
                                   : columns == 1 ? 1280
                                                  : (block == 32 ? 288 : 256);
            const ir::TensorId weights =
                trial.tensor(type, {length, 67, 1, 1}, trial.one_of({Spacing::dense, Spacing::scattered}));
            trial.keep(trial.apply(ir::MulMat{}, {weights, cases::exact_activations(trial, {length, columns, 1, 1})}));
            const int before = shim::counts().blas_products;
            expect_agreement(trial, columns == 64 && block > 1 ? halved : exact);
            EXPECT_EQ(shim::counts().blas_products > before, columns == 64);
        }
    }
}

TEST(CudaProducts, BatchesAndExpertsGoToTheirMatrices) {
    for (int seed = 0; seed < 24; ++seed) {
        Trial trial(seed);
        (seed % 2 == 0 ? cases::batched_product : cases::expert_product)(trial, seed % 3 == 0 ? Type::f16 : Type::q4_0);
        expect_agreement(trial, halved);
    }
}

TEST(CudaProducts, AWholeProjectionIsOneStep) {
    for (int seed = 0; seed < 24; ++seed) {
        Trial trial(seed);
        cases::projection(trial, {seed % 3 == 0 ? Type::f16 : Type::q5_0});
        EXPECT_EQ(steps_in(trial), 1);
        expect_agreement(trial, seed % 3 == 0 ? halved : rounded);
    }
}

TEST(CudaProducts, GatedExpertsAreOneStep) {
    for (const int64_t tokens : {1, 45}) {
        Trial trial(tokens);
        Values choices(2 * tokens);
        for (float& choice : choices) choice = static_cast<float>(trial.number(0, 2));
        const ir::TensorId ids = trial.tensor(Type::i32, {2, tokens, 1, 1}, choices, Spacing::scattered);
        const ir::TensorId x = cases::exact_activations(trial, {96, 1, tokens, 1});
        const auto product = [&] {
            return trial.apply(ir::MulMatId{}, {trial.tensor(Type::mxfp4, {96, 35, 4, 1}), x, ids});
        };
        trial.keep(trial.apply(ir::Glu{ir::GluFunction::swiglu}, {product(), product()}));
        EXPECT_EQ(steps_in(trial), 1);
        expect_agreement(trial, exact);
    }
}

TEST(CudaProducts, ATallMatrixGoesThroughCublasInBands) {
    Trial trial(0);
    const ir::TensorId weights = trial.tensor(Type::q8_0, {32, 8195, 1, 1});
    const ir::TensorId product = trial.apply(ir::MulMat{}, {weights, trial.tensor(Type::f32, {32, 64, 1, 1})});
    trial.keep(trial.apply(ir::Add{}, {product, trial.tensor(Type::f32, {8195, 1, 1, 1})}));
    const int before = shim::counts().blas_products;
    expect_agreement(trial, halved);
    EXPECT_EQ(shim::counts().blas_products - before, 2 * 2);
}

TEST(CudaProducts, WithoutCublasTheTilesTakeLargeBatches) {
    setenv("SHIM_WITHOUT_CUBLAS", "1", 1);
    const int before = shim::counts().blas_products;
    for (const Type type : {Type::f16, Type::q4_k}) {
        Trial trial(0);
        trial.keep(trial.apply(
            ir::MulMat{}, {trial.tensor(type, {256, 19, 1, 1}), cases::exact_activations(trial, {256, 70, 1, 1})}));
        expect_agreement(trial, exact);
    }
    EXPECT_EQ(shim::counts().blas_products, before);
    unsetenv("SHIM_WITHOUT_CUBLAS");
}

TEST(CudaProducts, ActivationsBeyondF16AndNansStayInTheirColumns) {
    for (const int64_t columns : {3, 20, 64}) {
        Trial trial(columns);
        Values x = trial.normal(96 * columns, 1e7F);
        x[40] = NAN;
        std::fill_n(x.begin() + 96, 96, 0.0F);
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(Type::q4_0, {96, 40, 1, 1}),
                                              trial.tensor(Type::f32, {96, columns, 1, 1}, x, Spacing::dense)}));
        expect_agreement(trial, rounded);
    }
}

TEST(CudaAttention, OverOneSpanOfKeysOrSeveral) {
    for (int seed = 0; seed < 24; ++seed) {
        Trial trial(seed);
        (seed % 2 == 0 ? cases::attention : cases::attention_from_products)(trial, trial.number(1, 5),
                                                                            trial.number(1, 400));
        // A cache of this type is left to the CPU.
        if (trial.description().find("f8_e4m3") != std::string::npos) continue;
        EXPECT_EQ(steps_in(trial), 1) << trial.description();
        expect_agreement(trial, exact);
    }
}

TEST(CudaAttention, CarriesItsSoftmaxFromTileToTile) {
    // So many queries that the keys are not split.
    Trial trial(0);
    const ir::Shape keys{8, 270, 1, 1};
    trial.keep(trial.apply(ir::FlashAttention{1, 0, 0},
                           {trial.tensor(Type::f32, {8, 512, 8, 1}), trial.tensor(Type::f16, keys, Spacing::dense),
                            trial.tensor(Type::f16, keys, Spacing::dense)}));
    EXPECT_EQ(shim_device<0>()->scratch_bytes(trial.program(), trial.program().ops), 0);
    expect_agreement(trial, exact);
}

TEST(CudaAttention, TakesTheLongestHeads) {
    Trial trial(0);
    trial.keep(
        trial.apply(ir::FlashAttention{0.05F, 0, 0},
                    {trial.tensor(Type::f32, {576, 2, 5, 1}), trial.tensor(Type::f16, {576, 131, 1, 1}, Spacing::dense),
                     trial.tensor(Type::f16, {512, 131, 1, 1}, Spacing::dense)}));
    expect_agreement(trial, exact);
}

TEST(CudaCopies, QuantiseToTheSameValuesAsTheHost) {
    for (const Type type : {Type::q4_0, Type::q4_1, Type::q5_0, Type::q5_1, Type::q8_0}) {
        Trial trial(0);
        const ir::TensorId blocks =
            trial.keep(trial.apply(ir::Copy{{type, {96, 6, 1, 1}}}, {trial.tensor(Type::f32, {64, 9, 1, 1})}));
        trial.keep(trial.apply(ir::Copy{{Type::bf16, {9, 64, 1, 1}}}, {blocks}));
        trial.keep(trial.apply(ir::Concat{0}, {blocks, blocks}));
        expect_agreement(trial, 0);
    }
}

TEST(CudaRanks, EqualsKeepTheirOrderAndNansComeLast) {
    Trial trial(0);
    const ir::TensorId x = trial.tensor(Type::f32, {7, 1, 1, 1}, {2, NAN, -1, 2, INFINITY, NAN, -1}, Spacing::dense);
    for (const bool descending : {false, true}) trial.keep(trial.apply(ir::Argsort{descending}, {x}));
    trial.keep(trial.apply(ir::Mean{}, {trial.tensor(Type::f32, {300, 2, 1, 1})}));
    expect_agreement(trial, exact);
}

}  // namespace
}  // namespace tenon::testing
