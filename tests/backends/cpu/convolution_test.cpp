#include "kernel_check.h"
#include "support/image_cases.h"

namespace tenon::testing {
namespace {

TEST(CpuConvolution, OfImages) {
    check_kernels(40, float_tolerance, cases::conv_2d);
}

TEST(CpuConvolution, OfVolumes) {
    check_kernels(20, float_tolerance, cases::conv_3d);
}

TEST(CpuConvolution, TransposedOfSignals) {
    check_kernels(30, float_tolerance, cases::conv_transpose_1d);
}

TEST(CpuConvolution, TransposedOfImages) {
    check_kernels(30, float_tolerance, cases::conv_transpose_2d);
}

TEST(CpuConvolution, PatchesAsRows) {
    check_kernels(45, 0, cases::im2col);
}

TEST(CpuConvolution, OfEachChannel) {
    check_kernels(40, float_tolerance, cases::depthwise_conv_2d);
}

TEST(CpuConvolution, DepthwiseWithConsecutiveChannels) {
    check_kernels(20, float_tolerance, [](Trial& trial) {
        const int64_t channels = trial.number(2, 130);
        const auto interleaved = [&](const ir::Shape& shape, int channel_axis) {
            const int64_t place = 4 * channels;
            ir::Layout layout{{Type::f32, shape},
                              {place, place * shape[0], place * shape[0] * shape[1], place * shape[0] * shape[1]}};
            layout.strides[channel_axis] = 4;
            return trial.view(trial.tensor(Type::f32, {layout.elements(), 1, 1, 1}, Spacing::dense), layout);
        };
        const auto slide = [&] {
            return ir::Slide{trial.one_of({1, 2}), trial.one_of({0, 1, 6}), trial.one_of({1, 2})};
        };
        const ir::DepthwiseConv2d op{slide(), slide()};
        const ir::Shape kernel{trial.number(1, 5), trial.number(1, 3), 1, channels};
        const ir::Shape image{trial.number(9, 20), trial.number(5, 9), channels, trial.number(1, 2)};
        const auto places = [&](const ir::Slide& along, int axis) {
            return (image[axis] + along.padding - along.source(0, kernel[axis] - 1) - 1) / along.stride + 1;
        };
        const ir::Shape result{places(op.x, 0), places(op.y, 1), channels, image[3]};
        trial.keep(trial.apply(op, {interleaved(kernel, 3), interleaved(image, 2)}, interleaved(result, 2)));
    });
}

}  // namespace
}  // namespace tenon::testing
