// The kernels for tensor cores, and the check that makes them give way.

#include <gmock/gmock.h>

#include <cmath>

#include "backends/cuda/device/agreement.h"
#include "backends/cuda/module/device.h"
#include "backends/cuda/shim/shim.h"
#include "backends/reference/device.h"
#include "base/log.h"
#include "runtime/self_check.h"
#include "support/cases.h"

namespace tenon::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void expect_agreement_on_tensor_cores(const Trial& trial) {
    const int64_t before = shim::counts().tensor_core_products;
    expect_agreement(trial, exact);
    EXPECT_GT(shim::counts().tensor_core_products, before);
}

TEST(CudaTensorCores, MultiplyQuantisedWeightsAndExperts) {
    for (const Type type : {Type::q8_0, Type::q4_k, Type::q6_k}) {
        Trial trial(1);
        const ir::TensorId x = cases::exact_activations(trial, {256, 1, 21, 1});
        trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {256, 131, 1, 1}), x}));
        expect_agreement_on_tensor_cores(trial);

        Trial experts(2);
        Values choices(42);
        for (float& choice : choices) choice = static_cast<float>(experts.number(0, 2));
        experts.keep(experts.apply(
            ir::MulMatId{}, {experts.tensor(type, {256, 19, 3, 1}), cases::exact_activations(experts, {256, 1, 21, 1}),
                             experts.tensor(Type::i32, {2, 21, 1, 1}, choices, Spacing::dense)}));
        expect_agreement_on_tensor_cores(experts);
    }
}

/// Three heads share each head of 150 keys. Query i sees the first 3 * i, and a key that only the last sees is spoilt.
void attend(int64_t key_length, int64_t value_length, float query_size, bool spoils) {
    constexpr int64_t queries = 23;
    constexpr int64_t keys = 150;
    Trial trial(key_length);
    Values mask(keys * queries, -INFINITY);
    for (int64_t query = 0; query < queries; ++query)
        std::fill_n(&mask[query * keys], 6 * query, -0.5F * static_cast<float>(query % 2));
    Values values = trial.normal(value_length * keys * 2);
    if (spoils) std::fill_n(&values[value_length * (6 * queries - 7)], value_length, NAN);
    const ir::Shape shape{key_length, queries, 6, 1};
    trial.keep(trial.apply(
        ir::FlashAttention{0.3F / query_size, 0, 0},
        {trial.tensor(Type::f32, shape, trial.normal(key_length * queries * 6, query_size), Spacing::scattered),
         trial.tensor(Type::f16, {key_length, keys, 2, 1}, Spacing::dense),
         trial.tensor(Type::f16, {value_length, keys, 2, 1}, values, Spacing::dense),
         trial.tensor(Type::f16, {keys, queries, 1, 1}, mask, Spacing::dense)}));
    expect_agreement_on_tensor_cores(trial);
}

TEST(CudaTensorCores, AttendWithThePrecisionOfF32) {
    attend(64, 64, 1, false);
    attend(128, 128, 1, false);
    attend(80, 24, 1, false);
}

TEST(CudaTensorCores, AttendWithQueriesBeyondF16) {
    attend(32, 32, 1e20F, false);
    attend(32, 32, 1e-20F, false);
}

TEST(CudaTensorCores, ANanValueReachesOnlyTheQueriesThatSeeIt) {
    attend(32, 32, 1, true);
}

class CudaFirstUse : public ::testing::Test {
protected:
    CudaFirstUse() {
        cudaDeviceProp properties{};
        cudaGetDeviceProperties(&properties, 0);
        gpu = cuda::make_device("CUDA0", 0, properties, *shim_device<0>()->pinned_memory());
        set_log_sink([this](LogLevel /*level*/, const std::string& line) { warnings.push_back(line); });
    }
    ~CudaFirstUse() override {
        set_log_sink(nullptr);
        shim::faults() = {};
    }

    std::unique_ptr<device::Device> gpu;
    std::vector<std::string> warnings;
};

TEST_F(CudaFirstUse, ASoundDeviceKeepsAllItsKernels) {
    const shim::Counts before = shim::counts();
    runtime::check_device(*gpu, reference::device());
    EXPECT_THAT(warnings, ElementsAre());
    EXPECT_EQ(gpu->kernel_families().size(), 3);
    EXPECT_GT(shim::counts().tensor_core_products, before.tensor_core_products);
    EXPECT_GT(shim::counts().launches_with_dynamic_memory, before.launches_with_dynamic_memory);
}

TEST_F(CudaFirstUse, KernelsThatDisagreeGiveWayToTheGeneralOnes) {
    shim::faults().idle_tensor_cores = true;
    runtime::check_device(*gpu, reference::device());
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("products of batches"), HasSubstr("attention of batches")));
    EXPECT_THAT(gpu->kernel_families(), ElementsAre(device::KernelFamily::decode));

    Trial trial(0);
    trial.keep(trial.apply(
        ir::MulMat{}, {trial.tensor(Type::q4_0, {64, 20, 1, 1}), cases::exact_activations(trial, {64, 20, 1, 1})}));
    EXPECT_LE(relative_error(trial.run(*gpu, {}), trial.expected()), exact);
}

}  // namespace
}  // namespace tenon::testing
