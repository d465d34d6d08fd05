// Runs on the first Vulkan device. CMakeLists.txt makes that lavapipe, with the validation layer.

#include "backends/vulkan/device.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "backends/vulkan/ops/ops.h"
#include "base/log.h"
#include "support/device_suite.h"

namespace tenon::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const device::Device* first_device() {
    set_log_sink([](LogLevel level, const std::string& line) { EXPECT_LT(level, LogLevel::warning) << line; });
    const bool expected = std::getenv("TENON_VULKAN_SOFTWARE") != nullptr;
    EXPECT_FALSE(expected && vulkan::devices().empty());
    return vulkan::devices().empty() ? nullptr : vulkan::devices().front();
}

// No operand is rounded, so products are held to the same limit as other ops.
constexpr double tolerance = 1e-9;

INSTANTIATE_TEST_SUITE_P(Vulkan, DeviceSuite,
                         ::testing::Values(DeviceUnderTest{first_device, 2, 1'000'000, tolerance, tolerance}));

class Vulkan : public ::testing::Test {
protected:
    void SetUp() override {
        if (gpu == nullptr) GTEST_SKIP() << "there is no Vulkan device";
    }

    void expect_agreement(const Trial& trial) const {
        EXPECT_LE(relative_error(trial.run(*gpu, {.fused = true}), trial.expected()), tolerance) << trial.description();
    }

    const device::Device* gpu = first_device();
};

/// Gives each of a Program's buffers a range of its own, from `base` on.
std::vector<std::byte*> lay_out(const ir::Program& program, std::byte* base) {
    std::vector<std::byte*> addresses;
    for (const ir::Buffer& buffer : program.buffers) {
        addresses.push_back(base);
        base += (buffer.size + 63) / 64 * 64;
    }
    return addresses;
}

TEST_F(Vulkan, LavapipeHasTheSubgroupSizeThatWasAskedFor) {
    const char* const bits = std::getenv("LP_NATIVE_VECTOR_WIDTH");
    if (bits == nullptr) GTEST_SKIP() << "none was";
    EXPECT_EQ(std::stoi(gpu->features().front().value), std::stoi(bits) / 32);
}

TEST_F(Vulkan, EveryTypeWorksInBothProductKernels) {
    for (const TypeInfo& type : all_types()) {
        if (!vulkan::is_readable(type.type)) continue;
        Trial trial(1);
        const ir::TensorId weights = trial.tensor(type.type, {768, 7, 1, 1}, Spacing::dense);
        for (const int64_t columns : {1, 17}) {
            const ir::TensorId x = trial.tensor(Type::f32, {768, columns, 1, 1}, Spacing::dense);
            trial.keep(trial.apply(ir::MulMat{}, {weights, x}));
        }
        expect_agreement(trial);
    }
}

TEST_F(Vulkan, AFeedForwardBlockNormsAndGatesAsItStreams) {
    Trial trial(1);
    const auto dense = [&](Type type, int64_t length, int64_t rows) {
        return trial.tensor(type, {length, rows, 1, 1}, Spacing::dense);
    };
    const ir::TensorId x = dense(Type::f32, 544, 6);
    const ir::TensorId normed =
        trial.apply(ir::Mul{}, {trial.apply(ir::RmsNorm{1e-5F}, {x}), dense(Type::f32, 544, 1)});
    const auto project = [&] { return trial.apply(ir::MulMat{}, {dense(Type::q8_0, 544, 32), normed}); };
    const ir::TensorId gated = trial.apply(ir::Glu{ir::GluFunction::swiglu}, {project(), project()});
    trial.keep(trial.apply(ir::Add{}, {trial.apply(ir::MulMat{}, {dense(Type::q8_0, 32, 544), gated}), x}));
    expect_agreement(trial);

    const ir::Program program = trial.compiled(*gpu, true);
    const auto addresses = lay_out(program, reinterpret_cast<std::byte*>(4096));
    EXPECT_EQ(vulkan::dispatches_for(program, program.ops, addresses).size(), 3);
}

TEST_F(Vulkan, AnExpertMayGetManyTilesOrNone) {
    Trial trial(1);
    Values ids(2 * 70, 2);
    ids[5] = 0;
    trial.keep(trial.apply(ir::MulMatId{}, {trial.tensor(Type::q8_0, {32, 66, 4, 1}, Spacing::dense),
                                            trial.tensor(Type::f32, {32, 1, 70, 1}, Spacing::dense),
                                            trial.tensor(Type::i32, {2, 70, 1, 1}, ids, Spacing::dense)}));
    expect_agreement(trial);
}

TEST_F(Vulkan, QuantisedCachesGetTheReferencesValues) {
    for (const Type type : {Type::q4_0, Type::q4_1, Type::q5_0, Type::q5_1, Type::q8_0}) {
        Trial trial(1);
        const ir::TensorId cache = trial.tensor(type, {64, 5, 1, 1});
        const ir::TensorId rows = trial.tensor(Type::i64, {3, 1, 1, 1}, {4, 0, 2}, Spacing::dense);
        trial.keep(trial.apply(ir::SetRows{}, {trial.tensor(Type::f32, {64, 3, 1, 1}), rows, cache}, cache));
        expect_agreement(trial);
    }
}

TEST_F(Vulkan, MoreWorkgroupsThanOneAxisHoldsAllRun) {
    Trial trial(1);
    trial.keep(trial.apply(ir::GatedDeltaNet{}, [&] {
        std::vector<ir::TensorId> inputs(5, trial.tensor(Type::f32, {1, 65537, 1, 1}, Spacing::dense));
        inputs.push_back(trial.tensor(Type::f32, {65537, 1, 1, 1}, Spacing::dense));
        return inputs;
    }()));
    expect_agreement(trial);
}

TEST_F(Vulkan, ARecordingReadsFreshRowsPastTheBindingLimitOnEachRun) {
    constexpr int64_t row_stride = 140 << 20;
    Trial trial(1);
    const ir::TensorId table =
        trial.view(trial.tensor(Type::f32, {1, 1, 1, 1}), {{Type::f32, {8, 2, 1, 1}}, {4, row_stride, 0, 0}});
    const ir::TensorId sums = trial.apply(ir::SumRows{}, {table});
    const auto rows = gpu->memory().allocate(row_stride + 32);
    const auto results = gpu->memory().allocate(8);
    const std::array addresses{rows->base(), results->base()};
    const auto executable = gpu->open()->load(trial.program(), trial.program().ops, addresses);
    for (const float value : {1.0F, 5.0F}) {
        rows->write(row_stride, Values(8, value).data(), 32);
        ASSERT_EQ(executable->run({}), device::Outcome::finished);
        float sum = 0;
        results->read(trial.layout(sums).strides[1], &sum, sizeof sum);
        EXPECT_EQ(sum, 8 * value);
    }
    device::RunOptions stopping;
    stopping.should_stop = [] { return true; };
    EXPECT_EQ(executable->run(stopping), device::Outcome::stopped);
}

TEST_F(Vulkan, CopiesLargerThanTheStagingBuffersArriveWhole) {
    std::vector<uint32_t> sent(5'000'003);
    std::iota(sent.begin(), sent.end(), 0);
    const size_t bytes = sent.size() * sizeof sent[0];
    const auto memory = gpu->memory().allocate(bytes);
    const auto pinned = gpu->pinned_memory()->allocate(bytes);
    memory->write(0, sent.data(), bytes);
    memory->read(0, pinned->base(), bytes);
    memory->fill(0, 0, bytes);
    memory->write(0, pinned->base(), bytes);
    std::vector<uint32_t> seen(sent.size());
    memory->read(0, seen.data(), bytes);
    EXPECT_TRUE(seen == sent);
}

TEST_F(Vulkan, AnIndexOutOfRangeIsAnErrorAndTheDeviceCarriesOn) {
    const auto look_up = [](float row) {
        Trial trial(1);
        trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {8, 3, 1, 1}),
                                               trial.tensor(Type::i32, {1, 1, 1, 1}, {row}, Spacing::dense)}));
        return trial;
    };
    for (const float row : {3.0F, -1.0F}) {
        EXPECT_THAT([&] { look_up(row).run(*gpu); }, ThrowsMessage<Error>(HasSubstr("out of range")));
    }
    expect_agreement(look_up(2));
}

TEST_F(Vulkan, RunningOutOfMemoryNamesTheDeviceAndTheBytes) {
    EXPECT_THAT([&] { gpu->memory().allocate(size_t{1} << 40); },
                ThrowsMessage<OutOfMemory>(HasSubstr("Vulkan0: cannot allocate 1,099,511,627,776 bytes")));
}

TEST_F(Vulkan, MeasuresItsLimits) {
    const device::Limits limits = gpu->measure(1);
    for (const double rate : {limits.read_bytes, limits.f32_multiply_adds}) EXPECT_TRUE(std::isnormal(rate)) << rate;
}

// Lavapipe runs dispatches one after another, so no result would show a missing barrier.
TEST(VulkanBarriers, StandOnlyWhereByteRangesConflict) {
    Trial trial(1);
    const ir::TensorId x = trial.tensor(Type::f32, {32, 1, 1, 1}, Spacing::dense);
    const auto product = [&] { return trial.apply(ir::MulMat{}, {trial.tensor(Type::f32, {32, 32, 1, 1}), x}); };
    const ir::TensorId first = product();
    const ir::TensorId second = product();
    const ir::TensorId sum = trial.apply(ir::Add{}, {first, second});
    product();
    trial.apply(ir::Scale{2, 0}, {sum}, x);
    trial.apply(ir::Fill{0}, {first}, first);
    trial.apply(ir::Fill{1}, {first}, first);

    const ir::Program& program = trial.program();
    const vulkan::Dispatches dispatches =
        vulkan::dispatches_for(program, program.ops, lay_out(program, reinterpret_cast<std::byte*>(4096)));
    std::vector<size_t> sizes;
    for (const vulkan::Stage stage : vulkan::split_into_stages(dispatches)) sizes.push_back(stage.size());
    EXPECT_THAT(sizes, ::testing::ElementsAre(2, 2, 2, 1));
}

}  // namespace
}  // namespace tenon::testing
