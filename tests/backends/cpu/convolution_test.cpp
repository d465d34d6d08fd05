#include "kernel_check.h"

namespace tenon::testing {
namespace {

struct Axis {
    ir::Slide slide;
    int64_t taps;
    int64_t length;
};

Axis any_axis(Trial& trial, int64_t most_taps, int64_t most_spare) {
    const ir::Slide slide{trial.one_of({1, 1, 2, 5}), trial.one_of({0, 1, 7}), trial.one_of({1, 1, 3})};
    const int64_t taps = trial.number(1, most_taps);
    const int64_t reach = (taps - 1) * slide.dilation + 1;
    return {slide, taps, std::max<int64_t>(reach - 2 * int64_t{slide.padding}, 1) + trial.number(0, most_spare)};
}

ir::TensorId any_kernel(Trial& trial, const ir::Shape& shape) {
    return trial.tensor(trial.one_of({Type::f32, Type::f16, Type::bf16}), shape, Spacing::dense);
}

ir::TensorId any_image(Trial& trial, const ir::Shape& shape) {
    return trial.tensor(Type::f32, shape, trial.one_of({Spacing::dense, Spacing::scattered, Spacing::transposed}));
}

TEST(CpuConvolution, OfImages) {
    check_kernels(40, float_tolerance, [](Trial& trial) {
        const Axis x = any_axis(trial, 4, 40);
        const Axis y = any_axis(trial, 3, 9);
        const auto [channels, filters] =
            trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {3, 17}, {70, 5}, {2, 205}});
        trial.keep(trial.apply(ir::Conv2d{x.slide, y.slide},
                               {any_kernel(trial, {x.taps, y.taps, channels, filters}),
                                any_image(trial, {x.length, y.length, channels, trial.number(1, 2)})}));
    });
}

TEST(CpuConvolution, OfVolumes) {
    check_kernels(20, float_tolerance, [](Trial& trial) {
        const std::array axes{any_axis(trial, 3, 9), any_axis(trial, 3, 3), any_axis(trial, 3, 3)};
        const int64_t channels = trial.one_of({1, 3, 20});
        trial.keep(trial.apply(
            ir::Conv3d{{axes[0].slide, axes[1].slide, axes[2].slide}, static_cast<int32_t>(channels)},
            {any_kernel(trial, {axes[0].taps, axes[1].taps, axes[2].taps, channels * trial.number(1, 4)}),
             any_image(trial, {axes[0].length, axes[1].length, axes[2].length, channels * trial.number(1, 2)})}));
    });
}

TEST(CpuConvolution, OfEachChannel) {
    check_kernels(40, float_tolerance, [](Trial& trial) {
        const Axis x = any_axis(trial, 31, trial.one_of({20, 1200}));
        const Axis y = any_axis(trial, 5, 3);
        const auto [planes, channels] = trial.one_of<std::pair<int64_t, int64_t>>({{3, 3}, {2, 4}, {6, 2}});
        trial.keep(trial.apply(ir::DepthwiseConv2d{x.slide, y.slide},
                               {any_kernel(trial, {x.taps, y.taps, 1, planes}),
                                any_image(trial, {x.length, y.length, channels, trial.number(1, 2)})}));
    });
}

}  // namespace
}  // namespace tenon::testing
