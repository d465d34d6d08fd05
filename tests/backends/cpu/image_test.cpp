#include "kernel_check.h"

namespace tenon::testing {
namespace {

ir::Shape any_size(Trial& trial) {
    return {trial.number(1, 70), trial.number(1, 12), trial.number(1, 9), trial.number(1, 2)};
}

TEST(CpuImage, PoolsWithWindowsThatOverlapLeaveGapsOrLieInThePadding) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const ir::Shape size = any_size(trial);
        const auto any_axis = [&](int64_t length) {
            ir::Pool::Axis axis{trial.one_of({1, 2, 3, 7}), trial.one_of({1, 2, 5}), trial.one_of({0, 1, 3})};
            axis.places = std::max<int64_t>((length + 2 * int64_t{axis.padding} - axis.size) / axis.stride + 1, 1);
            return axis;
        };
        using F = ir::PoolFunction;
        const ir::Pool op{trial.one_of({F::max, F::mean, F::mean_inside}), any_axis(size[0]), any_axis(size[1])};
        trial.keep(trial.apply(op, {trial.tensor(Type::f32, size)}));
    });
}

TEST(CpuImage, ResizesUpAndDownWithEachFilter) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        using F = ir::ResizeFilter;
        const ir::Resize op{any_size(trial),
                            trial.one_of({F::nearest, F::bilinear, F::bilinear_antialiased, F::bicubic}), trial.coin()};
        trial.keep(trial.apply(op, {trial.tensor(Type::f32, any_size(trial))}));
    });
}

TEST(CpuImage, NormalisesGroupsOfWhichTheLastMayBeShort) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        trial.keep(trial.apply(ir::GroupNorm{trial.one_of({1, 2, 4, 32}), 1e-6F},
                               {trial.tensor(Type::f32, any_size(trial), Spacing::dense)}));
    });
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
