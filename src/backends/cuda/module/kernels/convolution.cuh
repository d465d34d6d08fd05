#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

// Convolutions of signals, images and volumes, all seen as volumes.
namespace tenon::cuda {

/// A tensor as [w, h, d, channel, volume]; for a kernel, the last is the filter.
struct Volumes {
    using Index = std::array<int, 5>;

    std::byte* data;
    Type type;
    Index shape{1, 1, 1, 1, 1};
    std::array<int64_t, 5> strides{};

    /// `axes` has the view's axis for each of the five, or -1.
    Volumes(const device::View& view, const Index& axes) : data(view.data), type(view.type) {
        for (int i = 0; i < 5; ++i) {
            if (axes[i] < 0) continue;
            shape[i] = static_cast<int>(view.shape[axes[i]]);
            strides[i] = view.strides[axes[i]];
        }
    }

    /// For a view whose last axis is [channel, volume].
    static Volumes with_channels(const device::View& view, int channels) {
        Volumes volumes(view, {0, 1, 2, 3, 3});
        volumes.shape[3] = channels;
        volumes.shape[4] /= channels;
        volumes.strides[4] *= channels;
        return volumes;
    }

    /// Keeps every `step`th place along an axis, from `first` on.
    void thin(int axis, int first, int step) {
        data += first * strides[axis];
        shape[axis] = std::max(divide_up(shape[axis] - first, step), 0);
        strides[axis] *= step;
    }

    __device__ std::byte* address(const Index& index) const {
        std::byte* result = data;
#pragma unroll
        for (int axis = 0; axis < 5; ++axis) result += index[axis] * strides[axis];
        return result;
    }
    __device__ float load(const Index& index) const {
        return load_scalar(type, address(index));
    }

    constexpr int volume() const {
        return shape[0] * shape[1] * shape[2];
    }
    /// Counts along w, h and d, and then along axis `last`.
    __device__ Index index_of(int number, int last) const {
        const int rest = number / volume();
        return {number % shape[0], number / shape[0] % shape[1], number / shape[0] / shape[1] % shape[2],
                last == 3 ? rest : 0, last == 4 ? rest : 0};
    }
};

/// What lies under a kernel.
struct Patches {
    Volumes image;
    std::array<ir::Slide, 3> slides;

    /// `place` is [w, h, d, any, volume] in the result, and `tap` [w, h, d, channel, any] in the kernel.
    __device__ float load(const Volumes::Index& place, const Volumes::Index& tap) const {
        Volumes::Index source{0, 0, 0, tap[3], place[4]};
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const ir::Slide& slide = slides[axis];
            const int64_t along =
                int64_t{place[axis]} * slide.stride + int64_t{tap[axis]} * slide.dilation - slide.padding;
            if (along < 0 || along >= image.shape[axis]) return 0;
            source[axis] = static_cast<int>(along);
        }
        return image.load(source);
    }
};

/// A product of filters and patches, which are gathered a slice at a time and never stored. A block has 64 filters and
/// 64 places, and a thread four by four that are 16 apart.
struct ConvolveTiles {
    static constexpr int side = 64;
    static constexpr int depth = 16;
    static constexpr int spacing = 16;
    static constexpr int own = side / spacing;

    Patches patches;
    Volumes kernel;
    Volumes out;

    constexpr int places() const { return out.volume() * out.shape[4]; }
    constexpr int filter_tiles() const { return divide_up(out.shape[3], side); }

    __device__ void operator()() const {
        // A spare float spreads the lines over the banks.
        __shared__ float of_filters[depth][side + 1];
        __shared__ float of_places[depth][side + 1];
        __shared__ Volumes::Index taps[depth];
        const int first_filter = block_index() % filter_tiles() * side;
        const int first_place = block_index() / filter_tiles() * side;
        const int terms = kernel.volume() * kernel.shape[3];
        const int across = thread_index() % spacing;
        const int down = thread_index() / spacing;
        const Volumes::Index gathered = out.index_of(std::min(first_place + thread_index() % side, places() - 1), 4);

        float sums[own][own] = {};
        for (int start = 0; start < terms; start += depth) {
            if (thread_index() < depth) taps[thread_index()] = kernel.index_of(start + thread_index(), 3);
            __syncthreads();
#pragma unroll
            for (int i = 0; i < own; ++i) {
                // Neighbouring threads read neighbouring taps of a filter, and neighbouring places of the image.
                Volumes::Index tap = taps[across];
                tap[4] = std::min(first_filter + down + spacing * i, out.shape[3] - 1);
                of_filters[across][down + spacing * i] = start + across < terms ? kernel.load(tap) : 0;
                const int level = thread_index() / side + own * i;
                of_places[level][thread_index() % side] =
                    start + level < terms ? patches.load(gathered, taps[level]) : 0;
            }
            __syncthreads();
            for (int level = 0; level < depth; ++level) {
#pragma unroll
                for (int i = 0; i < own * own; ++i) {
                    float& sum = sums[i / own][i % own];
                    sum = fmaf(of_places[level][across + i / own * spacing],
                               of_filters[level][down + i % own * spacing], sum);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < own; ++i) {
            if (first_place + across + spacing * i >= places()) break;
            Volumes::Index place = out.index_of(first_place + across + spacing * i, 4);
#pragma unroll
            for (int j = 0; j < own; ++j) {
                place[3] = first_filter + down + spacing * j;
                if (place[3] < out.shape[3]) store_scalar(out.type, out.address(place), sums[i][j]);
            }
        }
    }
};

inline void convolve(const Stream& stream, const ConvolveTiles& work) {
    launch(stream, int64_t{divide_up(work.places(), ConvolveTiles::side)} * work.filter_tiles(), most_threads, work);
}

/// The places of the result that are a stride apart meet only taps that are. Each such phase is a plain convolution,
/// with the kernel going backwards.
inline void convolve_transposed(const Stream& stream, const Volumes& kernel, const Volumes& image, const Volumes& out,
                                int stride) {
    constexpr ir::Slide backwards{1, 0, -1};
    for (int y = 0; y < std::min(stride, out.shape[1]); ++y) {
        for (int x = 0; x < std::min(stride, out.shape[0]); ++x) {
            ConvolveTiles phase{{image, {backwards, backwards}}, kernel, out};
            for (Volumes* volumes : {&phase.kernel, &phase.out}) {
                volumes->thin(0, x, stride);
                volumes->thin(1, y, stride);
            }
            convolve(stream, phase);
        }
    }
}

inline constexpr Volumes::Index image_axes{0, 1, -1, 2, 3};
inline constexpr Volumes::Index signal_axes{0, -1, -1, 1, 2};

inline void enqueue_convolution(const Step& step, const Stream& stream) {
    const ir::Operation& operation = step.operation();
    if (operation.is<ir::Conv2d>()) {
        const auto op = operation.as<ir::Conv2d>();
        convolve(stream,
                 {{{step.in(1), image_axes}, {op.x, op.y}}, {step.in(0), image_axes}, {step.out(), image_axes}});
    } else if (operation.is<ir::Conv3d>()) {
        const auto op = operation.as<ir::Conv3d>();
        const Volumes kernel = Volumes::with_channels(step.in(0), op.channels);
        convolve(stream, {{Volumes::with_channels(step.in(1), op.channels), op.slides},
                          kernel,
                          Volumes::with_channels(step.out(), kernel.shape[4])});
    } else if (operation.is<ir::ConvTranspose1d>()) {
        convolve_transposed(stream, {step.in(0), {0, -1, -1, 2, 1}}, {step.in(1), signal_axes},
                            {step.out(), signal_axes}, operation.as<ir::ConvTranspose1d>().stride);
    } else {
        convolve_transposed(stream, {step.in(0), {0, 1, -1, 3, 2}}, {step.in(1), image_axes}, {step.out(), image_axes},
                            operation.as<ir::ConvTranspose2d>().stride);
    }
}

inline constexpr OpKernel convolution_kernel{
    [](const Step& step) { return has_only_floats(step) && is_countable(step.in(0)); }, enqueue_convolution};

struct ConvolveChannels {
    Patches patches;
    Tensor kernel;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int plane = place[2] / (out.shape[2] / kernel.shape[3]);
        const int channel = place[2] / (out.shape[2] / patches.image.shape[3]);
        float sum = 0;
        for (int y = 0; y < kernel.shape[1]; ++y) {
            for (int x = 0; x < kernel.shape[0]; ++x) {
                sum = fmaf(kernel.load({x, y, 0, plane}),
                           patches.load({place[0], place[1], 0, 0, place[3]}, {x, y, 0, channel, 0}), sum);
            }
        }
        out.store(place, sum);
    }
};

inline constexpr OpKernel depthwise_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::DepthwiseConv2d>();
        launch_each(stream, step.out().elements(),
                    ConvolveChannels{{{step.in(1), image_axes}, {op.x, op.y}}, step.in(0), step.out()});
    }};

struct GatherPatches {
    Patches patches;
    /// Of these two, only the shapes count.
    Volumes kernel;
    Volumes places;
    Tensor out;

    __device__ void operator()(int index) const {
        out.store(out.place_of(index),
                  patches.load(places.index_of(index / out.shape[0], 4), kernel.index_of(index % out.shape[0], 3)));
    }
};

inline GatherPatches patches_of(const Step& step) {
    const device::View out = step.out();
    if (step.operation().is<ir::Im2Col3d>()) {
        const auto op = step.parameters<ir::Im2Col3d>();
        GatherPatches work{{Volumes::with_channels(step.in(1), op.channels), op.slides},
                           {step.in(0), {0, 1, 2, -1, -1}},
                           {out, {1, 2, 3, -1, -1}},
                           out};
        work.places.shape[2] /= work.patches.image.shape[4];
        return work;
    }
    const auto op = step.parameters<ir::Im2Col>();
    if (op.two_dimensional)
        return {{{step.in(1), image_axes}, {op.x, op.y}}, {step.in(0), image_axes}, {out, {1, 2, -1, -1, -1}}, out};
    return {{{step.in(1), signal_axes}, {op.x}}, {step.in(0), signal_axes}, {out, {1, -1, -1, -1, -1}}, out};
}

inline constexpr OpKernel im2col_kernel{
    [](const Step& step) { return is_float(step.in(1).type) && is_float(step.out().type) && is_countable(step.out()); },
    [](const Step& step, const Stream& stream) { launch_each(stream, step.out().elements(), patches_of(step)); }};

struct OverlapColumns {
    Tensor columns;
    Tensor out;
    ir::Col2Im1d op;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int taps = columns.shape[0] / op.channels;
        const int64_t target = int64_t{place[0]} + op.crop;
        float sum = 0;
        for (int64_t tap = target % op.stride; tap < taps && tap <= target; tap += op.stride) {
            const int64_t source = (target - tap) / op.stride;
            if (source < columns.shape[1])
                sum += columns.load({place[1] * taps + static_cast<int>(tap), static_cast<int>(source), 0, 0});
        }
        out.store(place, sum);
    }
};

inline constexpr OpKernel col2im_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(),
                    OverlapColumns{step.in(0), step.out(), step.parameters<ir::Col2Im1d>()});
    }};

}  // namespace tenon::cuda
