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

TEST(CpuConvolution, TransposedOfSignals) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const auto stride = trial.one_of({1, 2, 8});
        const auto [channels, filters] = trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {130, 3}, {2, 70}});
        trial.keep(trial.apply(ir::ConvTranspose1d{stride},
                               {any_kernel(trial, {stride + trial.number(0, 9), filters, channels, 1}),
                                any_image(trial, {trial.number(1, 300), channels, 1, 1})}));
    });
}

TEST(CpuConvolution, TransposedOfImages) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const auto stride = trial.one_of({1, 2, 3});
        const auto [channels, filters] = trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {70, 3}, {2, 50}});
        const bool one_row = trial.number(0, 3) == 0;
        trial.keep(trial.apply(ir::ConvTranspose2d{stride},
                               {any_kernel(trial, {stride + trial.number(0, 3),
                                                   one_row ? 1 : stride + trial.number(0, 3), filters, channels}),
                                any_image(trial, {trial.number(1, 30), one_row ? 1 : trial.number(1, 12), channels,
                                                  trial.number(1, 2)})}));
    });
}

TEST(CpuConvolution, PatchesAsRows) {
    check_kernels(45, 0, [](Trial& trial) {
        const std::array axes{any_axis(trial, 4, 40), any_axis(trial, 3, 3), any_axis(trial, 2, 2)};
        const auto [x, y, z] = axes;
        const int32_t channels = trial.one_of({1, 3, 60});
        const int64_t images = trial.number(1, 2);
        const Type type = trial.one_of({Type::f32, Type::f16});
        const auto add = [&](const auto& op, const ir::Shape& kernel, const ir::Shape& image) {
            trial.keep(trial.apply(op, {any_kernel(trial, kernel), any_image(trial, image)}));
        };
        switch (trial.number(1, 3)) {
            case 1:
                return add(ir::Im2Col{x.slide, y.slide, false, type}, {x.taps, channels, 1, 1},
                           {x.length, channels, images, 1});
            case 2:
                return add(ir::Im2Col{x.slide, y.slide, true, type}, {x.taps, y.taps, channels, 1},
                           {x.length, y.length, channels, images});
            default:
                return add(ir::Im2Col3d{{x.slide, y.slide, z.slide}, 3, type}, {x.taps, y.taps, z.taps, 3},
                           {x.length, y.length, z.length, 3 * images});
        }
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
