#include <utility>

#include "backends/reference/kernel_table.h"
#include "types/half.h"

namespace tenon::reference {
namespace {

bool is_inside(int64_t place, int64_t length) {
    return place >= 0 && place < length;
}

/// An image or signal seen as volumes [w, h, d] with channels, whichever axes it really has.
struct Volumes {
    std::array<int64_t, 3> size;
    std::array<int64_t, 3> kernel;
    std::array<ir::Slide, 3> slides;
    int64_t channels;
    /// Bytes between neighbours along w, h and d, between channels, and between volumes.
    std::array<int64_t, 5> strides;
};

/// The patch at `place` of the volume that starts at `volume`.
template <class Load>
void gather_patch(const Volumes& v, const std::byte* volume, const std::array<int64_t, 3>& place, Load load,
                  float* patch) {
    for (int64_t channel = 0; channel < v.channels; ++channel) {
        for (int64_t kz = 0; kz < v.kernel[2]; ++kz) {
            const int64_t z = v.slides[2].source(place[2], kz);
            for (int64_t ky = 0; ky < v.kernel[1]; ++ky) {
                const int64_t y = v.slides[1].source(place[1], ky);
                const bool row_inside = is_inside(z, v.size[2]) && is_inside(y, v.size[1]);
                const int64_t row = channel * v.strides[3] + z * v.strides[2] + y * v.strides[1];
                for (int64_t kx = 0; kx < v.kernel[0]; ++kx) {
                    const int64_t x = v.slides[0].source(place[0], kx);
                    *patch++ = row_inside && is_inside(x, v.size[0]) ? load(volume + row + x * v.strides[0]) : 0;
                }
            }
        }
    }
}

/// The output has a row for each of the `places` along w, h and d of each volume.
void gather_patches(const Volumes& v, const std::array<int64_t, 3>& places, const Operands& o, Items rows) {
    const auto f32 = [](const std::byte* at) { return *reinterpret_cast<const float*>(at); };
    const auto f16 = [](const std::byte* at) { return from_f16(*reinterpret_cast<const uint16_t*>(at)); };
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const int64_t slice = row / places[0] / places[1];
        const std::array place{row % places[0], row / places[0] % places[1], slice % places[2]};
        const std::byte* volume = o.in[1].data + slice / places[2] * v.strides[4];
        out.fill(row_index(o.out, row), [&](std::span<float> patch) {
            if (o.in[1].type == Type::f32) return gather_patch(v, volume, place, f32, patch.data());
            gather_patch(v, volume, place, f16, patch.data());
        });
    }
}

bool patches_of_floats(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout& output) {
    const Type image = inputs.layouts[1]->type;
    return (image == Type::f32 || image == Type::f16) && holds_floats(output.type);
}

void im2col(const ir::Im2Col& op, const Operands& o, Items rows) {
    const ir::Shape& kernel = o.in[0].shape;
    const ir::Shape& size = o.in[1].shape;
    const ir::Strides& s = o.in[1].strides;
    if (op.two_dimensional) {
        const Volumes images{
            {size[0], size[1], 1}, {kernel[0], kernel[1], 1}, {op.x, op.y}, size[2], {s[0], s[1], 0, s[2], s[3]}};
        gather_patches(images, {o.out.shape[1], o.out.shape[2], 1}, o, rows);
    } else {
        const Volumes signals{{size[0], 1, 1}, {kernel[0], 1, 1}, {op.x}, size[1], {s[0], 0, 0, s[1], s[2]}};
        gather_patches(signals, {o.out.shape[1], 1, 1}, o, rows);
    }
}

void im2col_3d(const ir::Im2Col3d& op, const Operands& o, Items rows) {
    const ir::Shape& kernel = o.in[0].shape;
    const ir::Shape& size = o.in[1].shape;
    const ir::Strides& s = o.in[1].strides;
    const Volumes volumes{{size[0], size[1], size[2]},
                          {kernel[0], kernel[1], kernel[2]},
                          op.slides,
                          op.channels,
                          {s[0], s[1], s[2], s[3], s[3] * op.channels}};
    gather_patches(volumes, {o.out.shape[1], o.out.shape[2], o.out.shape[3] / (size[3] / op.channels)}, o, rows);
}

/// Builds one output row at a time from pairs of an input row and a kernel row.
class RowSums {
public:
    explicit RowSums(const Operands& o)
        : o_(o), kernel_(o.in[0]), image_(o.in[1]), out_(o.out), sums_(o.out.shape[0]) {}

    /// Slides the kernel row along the input row, unless that is in the padding.
    void correlate(RowIndex kernel_row, RowIndex image_row, const ir::Slide& slide) {
        if (!is_inside(image_row.i1, o_.in[1].shape[1]) || !is_inside(image_row.i2, o_.in[1].shape[2])) return;
        const auto taps = kernel_(kernel_row);
        const auto x = image_(image_row);
        for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
            for (int64_t place = 0; place < std::ssize(sums_); ++place) {
                const int64_t source = slide.source(place, tap);
                if (is_inside(source, std::ssize(x))) sums_[place] += double{taps[tap]} * x[source];
            }
        }
    }

    /// Adds a copy of the kernel row for each element of the input row.
    void scatter(RowIndex kernel_row, RowIndex image_row, int64_t stride) {
        const auto taps = kernel_(kernel_row);
        const auto x = image_(image_row);
        for (size_t i = 0; i < x.size(); ++i) add_scaled(std::span(sums_).subspan(i * stride, taps.size()), taps, x[i]);
    }

    void finish(RowIndex out_row) {
        out_.generate(out_row, [&](int64_t i) { return std::exchange(sums_[i], 0); });
    }

private:
    const Operands& o_;
    RowReader kernel_;
    RowReader image_;
    RowWriter out_;
    std::vector<double> sums_;
};

void conv_2d(const ir::Conv2d& op, const Operands& o, Items rows) {
    RowSums sums(o);
    for (const int64_t row : rows) {
        const auto [y, filter, image] = row_index(o.out, row);
        for (int64_t channel = 0; channel < o.in[0].shape[2]; ++channel) {
            for (int64_t ky = 0; ky < o.in[0].shape[1]; ++ky) {
                sums.correlate({ky, channel, filter}, {op.y.source(y, ky), channel, image}, op.x);
            }
        }
        sums.finish({y, filter, image});
    }
}

void depthwise_conv_2d(const ir::DepthwiseConv2d& op, const Operands& o, Items rows) {
    RowSums sums(o);
    for (const int64_t row : rows) {
        const auto [y, channel, image] = row_index(o.out, row);
        const auto serving = [&, own = channel](int64_t planes) { return own / (o.out.shape[2] / planes); };
        for (int64_t ky = 0; ky < o.in[0].shape[1]; ++ky) {
            sums.correlate({ky, 0, serving(o.in[0].shape[3])}, {op.y.source(y, ky), serving(o.in[1].shape[2]), image},
                           op.x);
        }
        sums.finish({y, channel, image});
    }
}

void conv_3d(const ir::Conv3d& op, const Operands& o, Items rows) {
    RowSums sums(o);
    const int64_t filters = o.in[0].shape[3] / op.channels;
    for (const int64_t row : rows) {
        const auto [y, z, plane] = row_index(o.out, row);
        for (int64_t channel = 0; channel < op.channels; ++channel) {
            const int64_t kernel = plane % filters * op.channels + channel;
            const int64_t volume = plane / filters * op.channels + channel;
            for (int64_t kz = 0; kz < o.in[0].shape[2]; ++kz) {
                for (int64_t ky = 0; ky < o.in[0].shape[1]; ++ky) {
                    sums.correlate({ky, kz, kernel}, {op.slides[1].source(y, ky), op.slides[2].source(z, kz), volume},
                                   op.slides[0]);
                }
            }
        }
        sums.finish({y, z, plane});
    }
}

void conv_transpose_1d(const ir::ConvTranspose1d& op, const Operands& o, Items filters) {
    RowSums sums(o);
    for (const int64_t filter : filters) {
        for (int64_t channel = 0; channel < o.in[1].shape[1]; ++channel)
            sums.scatter({filter, channel}, {channel}, op.stride);
        sums.finish({filter});
    }
}

void conv_transpose_2d(const ir::ConvTranspose2d& op, const Operands& o, Items rows) {
    RowSums sums(o);
    for (const int64_t row : rows) {
        const auto [y, filter, image] = row_index(o.out, row);
        for (int64_t ky = y % op.stride; ky < o.in[0].shape[1]; ky += op.stride) {
            const int64_t source = (y - ky) / op.stride;
            if (!is_inside(source, o.in[1].shape[1])) continue;
            for (int64_t channel = 0; channel < o.in[1].shape[2]; ++channel) {
                sums.scatter({ky, filter, channel}, {source, channel, image}, op.stride);
            }
        }
        sums.finish({y, filter, image});
    }
}

void col2im_1d(const ir::Col2Im1d& op, const Operands& o, Items channels) {
    const auto [length, steps, one, other] = o.in[0].shape;
    RowWriter out(o.out);
    std::vector<float> taps(length / op.channels);
    std::vector<double> sums;
    for (const int64_t channel : channels) {
        sums.assign(o.out.shape[0] + 2 * int64_t{op.crop}, 0);
        for (int64_t step = 0; step < steps; ++step) {
            load_elements(o.in[0], step * length + channel * std::ssize(taps), taps);
            add_scaled(std::span(sums).subspan(step * op.stride, taps.size()), taps, 1);
        }
        out.generate({channel}, [&](int64_t place) { return sums[place + op.crop]; });
    }
}

bool unquantized_floats(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    return float_result(operation, inputs, output) && unquantized(operation, inputs, output);
}

}  // namespace

void add_convolution_kernels(KernelTable& table) {
    table.add<im2col>(output_rows, patches_of_floats);
    table.add<im2col_3d>(output_rows, patches_of_floats);
    table.add<conv_2d>();
    table.add<depthwise_conv_2d>();
    table.add<conv_3d>();
    table.add<conv_transpose_1d>();
    table.add<conv_transpose_2d>();
    table.add<col2im_1d>(output_rows, unquantized_floats);
}

}  // namespace tenon::reference
