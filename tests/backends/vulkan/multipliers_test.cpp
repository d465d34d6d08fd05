// The products with integer dots or cooperative matrices, whichever TENON_VULKAN_PRODUCTS names.

#include <gmock/gmock.h>

#include <cmath>

#include "backends/reference/device.h"
#include "backends/vulkan/device.h"
#include "base/log.h"
#include "runtime/self_check.h"
#include "support/cases.h"
#include "support/device_suite.h"
#include "support/extreme_cases.h"

namespace tenon::testing {
namespace {

constexpr double exact = 1e-10;
/// For operands that are rounded to F16, or to 8 bits.
constexpr double halved = 1e-6;
constexpr double rounded = 5e-4;

class VulkanMultipliers : public ::testing::Test {
protected:
    void SetUp() override {
        const char* const asked = std::getenv("TENON_VULKAN_PRODUCTS");
        if (asked == nullptr) GTEST_SKIP() << "none was asked for";
        set_log_sink([](LogLevel level, const std::string& line) { EXPECT_LT(level, LogLevel::warning) << line; });
        ASSERT_FALSE(vulkan::devices().empty());
        gpu = vulkan::devices().front();
        has_matrices = std::string_view(asked) == "matrices";
        ASSERT_EQ(gpu->kernel_families().size(), has_matrices ? 2 : 1);
    }

    double error_of(const Trial& trial) const {
        return relative_error(trial.run(*gpu, {.fused = true}), trial.expected());
    }
    /// With activations that no rounding changes.
    double tolerance() const { return has_matrices ? halved : exact; }

    const device::Device* gpu = nullptr;
    bool has_matrices = false;
};

TEST_F(VulkanMultipliers, TakeEveryType) {
    for (const Type type : weight_types) {
        Trial trial(1);
        const int64_t length = info(type).quantized ? 512 : 75;
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {length, 131, 1, 1}),
                                              cases::exact_activations(trial, {length, 67, 1, 1})}));
        EXPECT_LE(error_of(trial), tolerance()) << trial.description();
    }
}

TEST_F(VulkanMultipliers, RoundActivationsOnlyForQuantisedWeights) {
    for (const Type type : {Type::f16, Type::q8_0}) {
        Trial trial(1);
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {96, 9, 2, 1}, Spacing::dense),
                                              trial.tensor(Type::f32, {96, 11, 4, 1})}));
        const double error = error_of(trial);
        EXPECT_LE(error, type == Type::f16 ? exact : has_matrices ? halved : rounded);
        // Which shows that the general kernel did not run.
        EXPECT_EQ(error > 1e-9, type == Type::q8_0);
    }
}

TEST_F(VulkanMultipliers, TakeGatedExperts) {
    Trial trial(1);
    Values choices(140, 2);
    choices[5] = 0;
    choices[9] = ir::no_expert;
    const ir::TensorId ids = trial.tensor(Type::i32, {2, 70, 1, 1}, choices, Spacing::scattered);
    const ir::TensorId x = cases::exact_activations(trial, {256, 1, 70, 1});
    const auto product = [&](Type type) {
        return trial.apply(ir::MulMatId{}, {trial.tensor(type, {256, 35, 4, 1}), x, ids});
    };
    trial.keep(trial.apply(ir::Glu{ir::GluFunction::swiglu}, {product(Type::q4_k), product(Type::mxfp4)}));
    EXPECT_LE(error_of(trial), tolerance());
}

TEST_F(VulkanMultipliers, KeepTheRangeOfBothOperands) {
    for (const auto& [weight_size, x_size] : {std::pair{1e6F, 1.0F}, {1.0F, 1e30F}, {1.0F, 1e-30F}}) {
        Trial trial(1);
        Values x = trial.normal(64 * 20, x_size);
        x[3] = NAN;
        std::fill_n(x.begin() + 64, 64, 0.0F);
        trial.keep(trial.apply(
            ir::MulMat{}, {trial.tensor(Type::q8_0, {64, 9, 1, 1}, trial.normal(64 * 9, weight_size), Spacing::dense),
                           trial.tensor(Type::f32, {64, 20, 1, 1}, x, Spacing::dense)}));
        EXPECT_LE(error_of(trial), rounded) << weight_size << " by " << x_size;
    }
    for (const auto& build : cases::extreme_projections()) {
        Trial trial(1);
        build(trial);
        EXPECT_LE(error_of(trial), rounded) << trial.description();
    }
}

// Last, since it changes the device.
TEST_F(VulkanMultipliers, PassTheirCheckAndCanBeGivenUp) {
    runtime::check_device(*gpu, reference::device());
    Trial trial(1);
    trial.keep(
        trial.apply(ir::MulMat{}, {trial.tensor(Type::q8_0, {64, 9, 1, 1}), trial.tensor(Type::f32, {64, 20, 1, 1})}));
    for (const device::KernelFamily family : gpu->kernel_families()) {
        EXPECT_THAT(error_of(trial), ::testing::AllOf(::testing::Gt(1e-9), ::testing::Le(rounded)));
        gpu->give_up(family);
    }
    EXPECT_LE(error_of(trial), exact);
}

}  // namespace
}  // namespace tenon::testing
