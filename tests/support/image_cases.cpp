#include "support/image_cases.h"

namespace tenon::testing::cases {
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

ir::Shape any_size(Trial& trial) {
    return {trial.number(1, 70), trial.number(1, 12), trial.number(1, 9), trial.number(1, 2)};
}

}  // namespace

void conv_2d(Trial& trial) {
    const Axis x = any_axis(trial, 4, 40);
    const Axis y = any_axis(trial, 3, 9);
    const auto [channels, filters] = trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {3, 17}, {70, 5}, {2, 205}});
    trial.keep(trial.apply(ir::Conv2d{x.slide, y.slide},
                           {any_kernel(trial, {x.taps, y.taps, channels, filters}),
                            any_image(trial, {x.length, y.length, channels, trial.number(1, 2)})}));
}

void conv_3d(Trial& trial) {
    const std::array axes{any_axis(trial, 3, 9), any_axis(trial, 3, 3), any_axis(trial, 3, 3)};
    const int64_t channels = trial.one_of({1, 3, 20});
    trial.keep(trial.apply(
        ir::Conv3d{{axes[0].slide, axes[1].slide, axes[2].slide}, static_cast<int32_t>(channels)},
        {any_kernel(trial, {axes[0].taps, axes[1].taps, axes[2].taps, channels * trial.number(1, 4)}),
         any_image(trial, {axes[0].length, axes[1].length, axes[2].length, channels * trial.number(1, 2)})}));
}

void conv_transpose_1d(Trial& trial) {
    const auto stride = trial.one_of({1, 2, 8});
    const auto [channels, filters] = trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {130, 3}, {2, 70}});
    trial.keep(trial.apply(ir::ConvTranspose1d{stride},
                           {any_kernel(trial, {stride + trial.number(0, 9), filters, channels, 1}),
                            any_image(trial, {trial.number(1, 300), channels, 1, 1})}));
}

void conv_transpose_2d(Trial& trial) {
    const auto stride = trial.one_of({1, 2, 3});
    const auto [channels, filters] = trial.one_of<std::pair<int64_t, int64_t>>({{1, 1}, {70, 3}, {2, 50}});
    const bool one_row = trial.number(0, 3) == 0;
    trial.keep(trial.apply(
        ir::ConvTranspose2d{stride},
        {any_kernel(trial, {stride + trial.number(0, 3), one_row ? 1 : stride + trial.number(0, 3), filters, channels}),
         any_image(trial, {trial.number(1, 30), one_row ? 1 : trial.number(1, 12), channels, trial.number(1, 2)})}));
}

void im2col(Trial& trial) {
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
}

void depthwise_conv_2d(Trial& trial) {
    const Axis x = any_axis(trial, 31, trial.one_of({20, 1200}));
    const Axis y = any_axis(trial, 5, 3);
    const auto [planes, channels] = trial.one_of<std::pair<int64_t, int64_t>>({{3, 3}, {2, 4}, {6, 2}});
    trial.keep(trial.apply(ir::DepthwiseConv2d{x.slide, y.slide},
                           {any_kernel(trial, {x.taps, y.taps, 1, planes}),
                            any_image(trial, {x.length, y.length, channels, trial.number(1, 2)})}));
}

void pool(Trial& trial) {
    const ir::Shape size = any_size(trial);
    const auto any_axis = [&](int64_t length) {
        ir::Pool::Axis axis{trial.one_of({1, 2, 3, 7}), trial.one_of({1, 2, 5}), trial.one_of({0, 1, 3})};
        axis.places = std::max<int64_t>((length + 2 * int64_t{axis.padding} - axis.size) / axis.stride + 1, 1);
        return axis;
    };
    using F = ir::PoolFunction;
    const ir::Pool op{trial.one_of({F::max, F::mean, F::mean_inside}), any_axis(size[0]), any_axis(size[1])};
    trial.keep(trial.apply(op, {trial.tensor(Type::f32, size)}));
}

void resize(Trial& trial) {
    using F = ir::ResizeFilter;
    const ir::Resize op{any_size(trial), trial.one_of({F::nearest, F::bilinear, F::bilinear_antialiased, F::bicubic}),
                        trial.coin()};
    trial.keep(trial.apply(op, {trial.tensor(Type::f32, any_size(trial))}));
}

void group_norm(Trial& trial) {
    trial.keep(trial.apply(ir::GroupNorm{trial.one_of({1, 2, 4, 32}), 1e-6F},
                           {trial.tensor(Type::f32, any_size(trial), Spacing::dense)}));
}

void pad_and_roll(Trial& trial) {
    const ir::Shape size = any_size(trial);
    ir::Pad pad{{}, {}, trial.one_of({ir::PadMode::zeros, ir::PadMode::circular, ir::PadMode::reflect})};
    ir::Roll roll{};
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        const auto amount = [&] { return static_cast<int32_t>(trial.number(0, std::min<int64_t>(size[axis] - 1, 3))); };
        pad.before[axis] = amount();
        pad.after[axis] = amount();
        roll.shifts[axis] = amount() * trial.one_of({1, -1});
    }
    const ir::TensorId image = any_image(trial, size);
    trial.keep(trial.apply(pad, {image}));
    trial.keep(trial.apply(roll, {image}));
}

void timestep_embedding(Trial& trial) {
    trial.keep(trial.apply(ir::TimestepEmbedding{trial.one_of({7, 320}), 10000},
                           {trial.tensor(Type::f32, {3, 1, 1, 1}, trial.normal(3, 500), Spacing::dense)}));
}

}  // namespace tenon::testing::cases
