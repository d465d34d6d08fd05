#pragma once

#include <cfloat>

#include "backends/cuda/module/kernels/norm.cuh"

// What vision and diffusion models need beside convolutions.
namespace tenon::cuda {

/// A kernel in which a thread gives one element of the result, as `Element{input, parameters}(place)`.
template <class Element, class Op>
struct GenerateElements {
    Element element;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        out.store(place, element(place));
    }

    static void enqueue(const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(), GenerateElements{{step.in(0), step.parameters<Op>()}, step.out()});
    }
};

template <class Element>
inline constexpr OpKernel element_kernel{has_only_floats, GenerateElements<Element, decltype(Element::op)>::enqueue};

struct PoolWindow {
    Tensor image;
    ir::Pool op;

    /// The first place inside the image, and the one after the last.
    __device__ static std::array<int, 2> covered(const ir::Pool::Axis& axis, int place, int64_t length) {
        const int64_t start = int64_t{place} * axis.stride - axis.padding;
        const auto inside = [&](int64_t at) { return static_cast<int>(at < 0 ? 0 : at > length ? length : at); };
        return {inside(start), inside(start + axis.size)};
    }

    __device__ float operator()(const Place& place) const {
        const auto across = covered(op.x, place[0], image.shape[0]);
        const auto down = covered(op.y, place[1], image.shape[1]);
        const bool is_max = op.function == ir::PoolFunction::max;
        const float inside = static_cast<float>(across[1] - across[0]) * static_cast<float>(down[1] - down[0]);
        if (inside == 0) return is_max ? -FLT_MAX : 0;
        const float share = 1 / (op.function == ir::PoolFunction::mean ? 1.0F * op.x.size * op.y.size : inside);
        float result = is_max ? -INFINITY : 0;
        for (int y = down[0]; y < down[1]; ++y) {
            // A sum for each line keeps the error of a large window small.
            float line = 0;
            for (int x = across[0]; x < across[1]; ++x) {
                const float value = image.load({x, y, place[2], place[3]});
                line = fmaf(value, share, line);
                if (is_max) result = fmaxf(result, value);
            }
            if (!is_max) result += line;
        }
        return result;
    }
};

/// As ir::Sampler.
struct ResizedPixel {
    Tensor image;
    ir::Resize op;

    /// The sources of one place along one axis, from `first` up to `limit`.
    struct Taps {
        ir::ResizeFilter filter;
        int first;
        int limit;
        /// How far the place lies after `first`.
        float offset = 0;
        float reach = 1;

        __device__ float weight(int source) const {
            constexpr float a = -0.75F;
            const float distance = fabsf(static_cast<float>(source - first) - offset);
            if (filter != ir::ResizeFilter::bicubic) return fmaxf(1 - distance / reach, 0);
            if (distance <= 1) return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
            return a * (distance - 1) * (distance - 2) * (distance - 2);
        }
    };

    __device__ Taps taps(int axis, int place) const {
        const int length = image.shape[axis];
        const ir::ResizeFilter filter = axis < 2 ? op.filter : ir::ResizeFilter::nearest;
        const float centre = op.align_corners && axis < 2 ? 0 : 0.5F;
        const int ends = centre == 0 && length > 1 && op.shape[axis] > 1 ? 1 : 0;
        const float zoom = static_cast<float>(op.shape[axis] - ends) / static_cast<float>(length - ends);
        if (filter == ir::ResizeFilter::nearest) {
            const int source = std::min(static_cast<int>(static_cast<float>(place) / zoom), length - 1);
            return {filter, source, source + 1};
        }
        if (filter == ir::ResizeFilter::bilinear_antialiased) {
            const float reach = fmaxf(1 / zoom, 1);
            const float target = (static_cast<float>(place) + centre) / zoom;
            const int first = std::max(static_cast<int>(target - reach + centre), 0);
            return {filter, first, std::min(static_cast<int>(target + reach + centre), length),
                    target - static_cast<float>(first) - centre, reach};
        }
        const double target = (static_cast<double>(place) + centre) / zoom - centre;
        const int spread = filter == ir::ResizeFilter::bicubic ? 2 : 1;
        const int first = static_cast<int>(floor(target)) + 1 - spread;
        return {filter, first, first + 2 * spread, static_cast<float>(target - first)};
    }

    __device__ float operator()(const Place& place) const {
        const Taps across = taps(0, place[0]);
        const Taps down = taps(1, place[1]);
        Place source{0, 0, taps(2, place[2]).first, taps(3, place[3]).first};
        const auto inside = [&](int axis, int at) { return std::min(std::max(at, 0), image.shape[axis] - 1); };
        float sum = 0;
        float weights = 0;
        for (int y = down.first; y < down.limit; ++y) {
            for (int x = across.first; x < across.limit; ++x) {
                source[0] = inside(0, x);
                source[1] = inside(1, y);
                const float weight = across.weight(x) * down.weight(y);
                sum = fmaf(weight, image.load(source), sum);
                weights += weight;
            }
        }
        return weights > 0 ? sum / weights : 0;
    }
};

__device__ inline int wrap_round(int64_t place, int length) {
    return static_cast<int>((place % length + length) % length);
}

struct PaddedElement {
    Tensor x;
    ir::Pad op;

    __device__ float operator()(Place place) const {
#pragma unroll
        for (int axis = 0; axis < ir::max_dims; ++axis) {
            const int length = x.shape[axis];
            const int at = place[axis] -= op.before[axis];
            if (at >= 0 && at < length) continue;
            if (op.mode == ir::PadMode::zeros) return 0;
            place[axis] = op.mode == ir::PadMode::circular ? wrap_round(at, length)
                          : at < 0                         ? -at
                                                           : 2 * (length - 1) - at;
        }
        return x.load(place);
    }
};

struct RolledElement {
    Tensor x;
    ir::Roll op;

    __device__ float operator()(Place place) const {
#pragma unroll
        for (int axis = 0; axis < ir::max_dims; ++axis)
            place[axis] = wrap_round(int64_t{place[axis]} - op.shifts[axis], x.shape[axis]);
        return x.load(place);
    }
};

struct TimestepElement {
    Tensor timesteps;
    ir::TimestepEmbedding op;

    __device__ float operator()(const Place& place) const {
        const int half = op.dims / 2;
        if (place[0] >= 2 * half) return 0;
        // Timesteps reach a thousand, where a float's angle would have four digits left.
        const double angle = timesteps.load({place[1], 0, 0, 0}) *
                             pow(static_cast<double>(op.max_period), -static_cast<double>(place[0] % half) / half);
        return static_cast<float>(place[0] < half ? cos(angle) : sin(angle));
    }
};

/// In a dense tensor, a group is a long row.
inline constexpr OpKernel group_norm_kernel{
    [](const Step& step) { return has_only_floats(step) && step.in(0).is_dense() && step.out().is_dense(); },
    [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::GroupNorm>();
        const int64_t channels = step.out().shape[2];
        const int64_t size = divide_up(channels, op.groups);
        const auto norm_groups = [&](int64_t first, int64_t group_channels, int64_t count) {
            const auto as_rows = [&](device::View view) {
                view.data += first * view.strides[2];
                view.shape = {view.shape[0] * view.shape[1] * group_channels, count, view.shape[3], 1};
                const int64_t element = info(view.type).block_bytes;
                view.strides = {element, view.shape[0] * element, view.strides[3], 0};
                return view;
            };
            norm_rows(stream, {as_rows(step.in(0)), NormedRows::Kind::centered, op.epsilon}, as_rows(step.out()));
        };
        norm_groups(0, size, channels / size);
        if (channels % size != 0) norm_groups(channels / size * size, channels % size, 1);
    }};

}  // namespace tenon::cuda
