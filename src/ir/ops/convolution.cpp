#include "ir/ops/convolution.h"

#include <algorithm>

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

/// How many places the kernel takes along `axis`.
int64_t places(const Slide& slide, int axis, const Input& kernel, const Input& image) {
    require(slide.stride > 0, "the stride along axis {} must be positive, not {}", axis, slide.stride);
    const int64_t reach = sum(product(slide.dilation, kernel.shape[axis] - 1), 1);
    // As in ggml the division rounds towards zero, so a kernel that overhangs by less than a stride has one place.
    const int64_t count = sum(sum(image.shape[axis], 2 * int64_t{slide.padding}, product(reach, -1)) / slide.stride, 1);
    require(count > 0, "along axis {}, {} with padding {} is smaller than the kernel {} with dilation {}", axis, image,
            slide.padding, kernel, slide.dilation);
    return count;
}

int64_t spread(int32_t stride, int axis, const Input& kernel, const Input& image) {
    require(stride > 0, "the stride must be positive, not {}", stride);
    require(image.shape[axis] > 0, "{} is empty along axis {}", image, axis);
    return sum(product(image.shape[axis] - 1, stride), kernel.shape[axis]);
}

void require_channels(const Input& kernel, int kernel_axis, const Input& image, int image_axis) {
    require(kernel.shape[kernel_axis] == image.shape[image_axis], "the kernel {} has {} channels, {} has {}", kernel,
            kernel.shape[kernel_axis], image, image.shape[image_axis]);
}

/// Axis 3 divided by the channels that are folded into it.
int64_t unfolded(const Input& tensor, int32_t channels) {
    require(channels > 0 && tensor.shape[3] % channels == 0, "axis 3 of {} is no multiple of {} channels", tensor,
            channels);
    return tensor.shape[3] / channels;
}

}  // namespace

TensorType Im2Col::result(const Input& kernel, const Input& image) const {
    const int64_t width = places(x, 0, kernel, image);
    const int64_t plane = kernel.shape[0] * kernel.shape[1];
    if (two_dimensional) {
        require_channels(kernel, 2, image, 2);
        return {type, {plane * kernel.shape[2], width, places(y, 1, kernel, image), image.shape[3]}};
    }
    require_channels(kernel, 1, image, 1);
    require_rank(image, 3, "the signal");
    return {type, {plane, width, image.shape[2], 1}};
}

TensorType Im2Col3d::result(const Input& kernel, const Input& volume) const {
    // As in ggml, channels left over after the last whole volume are ignored.
    require(channels > 0, "there must be at least one channel, not {}", channels);
    return {type,
            {product(kernel.shape[0], kernel.shape[1], kernel.shape[2], channels), places(slides[0], 0, kernel, volume),
             places(slides[1], 1, kernel, volume),
             product(places(slides[2], 2, kernel, volume), volume.shape[3] / channels)}};
}

TensorType Conv2d::result(const Input& kernel, const Input& image) const {
    require_channels(kernel, 2, image, 2);
    return {image.type, {places(x, 0, kernel, image), places(y, 1, kernel, image), kernel.shape[3], image.shape[3]}};
}

TensorType DepthwiseConv2d::result(const Input& kernel, const Input& image) const {
    require(kernel.shape[2] == 1, "axis 2 of the kernel {} must have length 1", kernel);
    const auto [fewer, channels] = std::minmax(kernel.shape[3], image.shape[2]);
    if (fewer == 0 || channels % fewer != 0) require_channels(kernel, 3, image, 2);
    return {image.type, {places(x, 0, kernel, image), places(y, 1, kernel, image), channels, image.shape[3]}};
}

TensorType Conv3d::result(const Input& kernel, const Input& volume) const {
    return {Type::f32,
            {places(slides[0], 0, kernel, volume), places(slides[1], 1, kernel, volume),
             places(slides[2], 2, kernel, volume), product(unfolded(kernel, channels), unfolded(volume, channels))}};
}

TensorType ConvTranspose1d::result(const Input& kernel, const Input& signal) const {
    require_rank(kernel, 3, "the kernel");
    require_rank(signal, 2, "the signal");
    require_channels(kernel, 2, signal, 1);
    return {Type::f32, {spread(stride, 0, kernel, signal), kernel.shape[1], 1, 1}};
}

TensorType ConvTranspose2d::result(const Input& kernel, const Input& image) const {
    require_channels(kernel, 3, image, 2);
    return {Type::f32,
            {spread(stride, 0, kernel, image), spread(stride, 1, kernel, image), kernel.shape[2], image.shape[3]}};
}

TensorType Col2Im1d::result(const Input& columns) const {
    require_rank(columns, 2, "the columns");
    require(stride > 0 && channels > 0 && crop >= 0,
            "the stride {} and the channels {} must be positive, and the padding {} not negative", stride, channels,
            crop);
    require(!columns.empty() && columns.shape[0] % channels == 0, "rows of {} cannot be shared among {} channels",
            columns, channels);
    const int64_t places = sum(product(columns.shape[1] - 1, stride), columns.shape[0] / channels, -2 * int64_t{crop});
    require(places > 0, "a padding of {} leaves nothing of {}", crop, columns);
    return {columns.type, {places, channels, 1, 1}};
}

}  // namespace tenon::ir
