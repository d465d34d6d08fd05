#pragma once

#include <algorithm>
#include <utility>

#include "ir/ops/input.h"

// Convolutions, in the machine-learning sense: the kernel is not flipped. Padding is zeros.
namespace tenon::ir {

/// How a kernel moves along one axis.
struct Slide {
    int32_t stride = 1;
    int32_t padding = 0;
    int32_t dilation = 1;

    bool operator==(const Slide&) const = default;

    /// Where tap `tap` of the kernel falls for output `place`. In the padding, this is outside the input.
    int64_t source(int64_t place, int64_t tap) const { return place * stride + tap * dilation - padding; }

    /// Of `count` strides from `start`, the first that falls within an input of this length, and the one after the
    /// last.
    std::pair<int64_t, int64_t> steps_inside(int64_t start, int64_t count, int64_t length) const {
        const auto steps_to = [&](int64_t target) {
            return std::clamp<int64_t>(stride == 1 ? target - start : (target - start + stride - 1) / stride, 0, count);
        };
        return {steps_to(0), steps_to(length)};
    }
};

/// Lays out as a row the patch under each placing of a kernel, so that a convolution becomes a MulMat.
/// Only the kernel's shape is read. A row is [kw, kh, channel], flattened.
///   2-D: kernel [kw, kh, channel, any], image [w, h, channel, n], result [row, out w, out h, n]
///   1-D: kernel [kw, channel, any], image [w, channel, n], result [row, out w, n]; `y` is ignored
struct Im2Col {
    static constexpr std::string_view name = "im2col";

    Slide x;
    Slide y;
    bool two_dimensional;
    Type type;

    TensorType result(const Input& kernel, const Input& image) const;
    bool operator==(const Im2Col&) const = default;
};

/// Im2Col of `volume` [w, h, d, channel * n] under `kernel` [kw, kh, kd, any], giving [row, out w, out h, out d * n].
struct Im2Col3d {
    static constexpr std::string_view name = "im2col_3d";

    std::array<Slide, 3> slides;
    int32_t channels;
    Type type;

    TensorType result(const Input& kernel, const Input& volume) const;
};

/// `image` [w, h, channel, n] under `kernel` [kw, kh, channel, filter], giving [out w, out h, filter, n].
struct Conv2d {
    static constexpr std::string_view name = "conv_2d";

    Slide x;
    Slide y;

    TensorType result(const Input& kernel, const Input& image) const;
};

/// Each channel of `image` [w, h, channel, n] under its own plane of `kernel` [kw, kh, 1, channel]. If one has
/// several times the channels of the other, each of the other's serves a run of neighbours.
struct DepthwiseConv2d {
    static constexpr std::string_view name = "conv_2d_dw";

    Slide x;
    Slide y;

    TensorType result(const Input& kernel, const Input& image) const;
};

/// `volume` [w, h, d, channel * n] under `kernel` [kw, kh, kd, channel * filter], giving [w, h, d, filter * n].
struct Conv3d {
    static constexpr std::string_view name = "conv_3d";

    std::array<Slide, 3> slides;
    int32_t channels;

    TensorType result(const Input& kernel, const Input& volume) const;
};

/// Each element of `signal` [w, channel] adds a scaled copy of `kernel` [kw, filter, channel] to [out w, filter].
struct ConvTranspose1d {
    static constexpr std::string_view name = "conv_transpose_1d";

    int32_t stride;

    TensorType result(const Input& kernel, const Input& signal) const;
};

/// The same for `image` [w, h, channel, n] and `kernel` [kw, kh, filter, channel], giving [out w, out h, filter, n].
struct ConvTranspose2d {
    static constexpr std::string_view name = "conv_transpose_2d";

    int32_t stride;

    TensorType result(const Input& kernel, const Input& image) const;
};

/// The second half of a transposed convolution, after its product. `columns` is [tap * channel, step], and each tap
/// adds to place step * stride + tap - crop of its channel in [place, channel]. `crop` places are left out at each end.
struct Col2Im1d {
    static constexpr std::string_view name = "col2im_1d";

    int32_t stride;
    int32_t channels;
    int32_t crop;

    TensorType result(const Input& columns) const;
};

}  // namespace tenon::ir
