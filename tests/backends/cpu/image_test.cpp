#include "kernel_check.h"
#include "support/image_cases.h"

namespace tenon::testing {
namespace {

TEST(CpuImage, PoolsWithWindowsThatOverlapLeaveGapsOrLieInThePadding) {
    check_kernels(60, float_tolerance, cases::pool);
}

TEST(CpuImage, ResizesUpAndDownWithEachFilter) {
    check_kernels(60, float_tolerance, cases::resize);
}

TEST(CpuImage, NormalisesGroupsOfWhichTheLastMayBeShort) {
    check_kernels(30, float_tolerance, cases::group_norm);
}

TEST(CpuImage, AGroupOfAMillionLosesNoPrecision) {
    check_kernels(1, float_tolerance, [](Trial& trial) {
        Values pixels(size_t{1} << 20, 1.1F);
        std::fill_n(pixels.begin(), pixels.size() / 3, 0.3F);
        trial.keep(
            trial.apply(ir::GroupNorm{1, 1e-6F}, {trial.tensor(Type::f32, {512, 512, 4, 1}, pixels, Spacing::dense)}));
    });
}

TEST(CpuImage, ABiasForEachChannel) {
    check_kernels(8, 0, [](Trial& trial) {
        const ir::Shape size{trial.number(1, 20), trial.number(1, 9), 20, 2};
        trial.keep(
            trial.apply(ir::Add{}, {trial.tensor(Type::f32, size, Spacing::dense),
                                    trial.tensor(Type::f32, {1, 1, trial.one_of({1, 5, 20}), trial.number(1, 2)})}));
    });
}

}  // namespace
}  // namespace tenon::testing
