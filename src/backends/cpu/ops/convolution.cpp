// Convolutions as products whose patches are never stored: a panel of them, with a place in each vector lane, is
// gathered from the image just before it meets the filters.
//
// A transposed one is an ordinary one with a filter for each phase of its stride, whose results are then interleaved.

#include "backends/cpu/ops/patches.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// An item is a block of places under a block of filters. Gathering is repaid by many filters, and widening by many
/// places.
constexpr int64_t block_places = 256;
constexpr int64_t block_filters = 2 * max_tile_columns;

class Convolution {
public:
    /// `kernel` is dense, with a filter for each phase of each of the result's channels.
    Convolution(const Patches& patches, const View& kernel, const Volumes& out, std::array<int64_t, 2> phases = {1, 1})
        : patches_(patches),
          kernel_(kernel),
          out_(out),
          phases_(phases),
          filters_(out.channels * phases[0] * phases[1]),
          filter_blocks_(divide_up(filters_, block_filters)),
          product_(*patches.kernels.plain_product),
          widen_(widen_for(patches.kernels, kernel.type)) {}

    std::unique_ptr<Phase> phase() const {
        const int64_t cost = std::min(patches_.place_count(), block_places) * filters_per_block() *
                             patches_.image.channels * patches_.channel_taps() / 8;
        const int64_t floats = filters_per_block() * (stretch_length() + (interleaves() ? block_places : 0));
        return each_item(out_.count * place_blocks() * filter_blocks_, cost,
                         panel_bytes() + row_bytes(Type::f32, floats),
                         [*this](int64_t item, Worker& worker) { run(item, worker); });
    }

private:
    bool interleaves() const { return filters_ > out_.channels; }
    int64_t place_blocks() const { return divide_up(patches_.place_count(), block_places); }
    int64_t filters_per_block() const { return divide_up(filters_, filter_blocks_); }
    int64_t stretch_length() const { return patches_.stretch_channels() * patches_.channel_taps(); }
    int64_t panel_bytes() const { return round_up(product_.panel_bytes(stretch_length()), 64); }

    void run(int64_t item, Worker& worker) const {
        const int64_t first_filter = item % filter_blocks_ * filters_per_block();
        const int64_t filters = std::min(filters_per_block(), filters_ - first_filter);
        const int64_t first_place = item / filter_blocks_ % place_blocks() * block_places;
        const int64_t places = std::min(block_places, patches_.place_count() - first_place);
        const int64_t volume = item / filter_blocks_ / place_blocks();
        std::byte* const panel = worker.workspace;
        auto* const widened = reinterpret_cast<float*>(panel + panel_bytes());
        float* const by_phase = widened + filters * stretch_length();
        const Volumes& image = patches_.image;

        for (int64_t channel = 0; channel < image.channels; channel += patches_.stretch_channels()) {
            const int64_t channels = std::min(patches_.stretch_channels(), image.channels - channel);
            const int64_t length = channels * patches_.channel_taps();
            std::array<Column, block_filters> columns;
            for (int64_t i = 0; i < filters; ++i) {
                const int64_t start = ((first_filter + i) * image.channels + channel) * patches_.channel_taps();
                widen_(kernel_.data + row_bytes(kernel_.type, start), widened + i * length, length);
                float* const sums =
                    interleaves() ? by_phase + i * block_places
                                  : reinterpret_cast<float*>(out_.channel(volume, first_filter + i)) + first_place;
                columns[i] = {reinterpret_cast<const std::byte*>(widened + i * length), sums,
                              channel > 0 ? sums : nullptr};
            }
            for (int64_t place = 0; place < places; place += product_.panel_rows) {
                const int64_t count = std::min(product_.panel_rows, places - place);
                patches_.gather(image.channel(volume, channel), channels, first_place + place, count,
                                reinterpret_cast<float*>(panel));
                for (int64_t i = 0; i < filters; i += max_tile_columns) {
                    const Tile tile{place, count, &columns[i], std::min(max_tile_columns, filters - i),
                                    Activation::identity};
                    product_.multiply_panel(panel, length, tile, {panel, 0});
                }
            }
        }
        for (int64_t i = 0; i < filters && interleaves(); ++i)
            interleave(by_phase + i * block_places, volume, first_filter + i, first_place, places);
    }

    /// Stores one filter's results. Those of the last places may fall past the edges.
    void interleave(const float* sums, int64_t volume, int64_t filter, int64_t first, int64_t count) const {
        const auto [across, down] = phases_;
        auto* const plane = reinterpret_cast<float*>(out_.channel(volume, filter / across / down));
        const int64_t width = patches_.places[0];
        for (int64_t done = 0, run = 0; done < count; done += run) {
            const int64_t y = (first + done) / width * down + filter / across % down;
            const int64_t x = (first + done) % width * across + filter % across;
            run = std::min(count - done, width - (first + done) % width);
            const int64_t inside = y < out_.size[1] ? std::min(run, divide_up(out_.size[0] - x, across)) : 0;
            for (int64_t i = 0; i < inside; ++i) plane[y * out_.size[0] + x + i * across] = sums[done + i];
        }
    }

    Patches patches_;
    View kernel_;
    Volumes out_;
    std::array<int64_t, 2> phases_;
    int64_t filters_;
    int64_t filter_blocks_;
    const ProductKernels& product_;
    Widen widen_;
};

bool accepts(const StepLayout& step) {
    const ir::Layout& kernel = step.input_layout(0);
    const ir::Layout& out = step.layout(step.op().output);
    return kernel.is_dense() && holds_floats(kernel.type) && !info(kernel.type).quantized &&
           step.input_layout(1).type == Type::f32 && out.type == Type::f32 && out.is_dense();
}

void add_convolution(const BoundStep& step, Phases& phases) {
    const ir::Operation& operation = step.op().operation;
    const View kernel = step.input(0);
    const bool has_depth = operation.is<ir::Conv3d>();
    const ir::Conv3d op = has_depth ? operation.as<ir::Conv3d>()
                                    : ir::Conv3d{{operation.as<ir::Conv2d>().x, operation.as<ir::Conv2d>().y, {}}, 1};
    const int dimensions = has_depth ? 3 : 2;
    const Volumes out(step.output(), dimensions, kernel.shape[3] / op.channels);
    const Patches patches{Volumes(step.input(1), dimensions, op.channels), op.slides, Volumes(kernel, dimensions).size,
                          out.size, step.kernels};
    phases.push_back(Convolution(patches, kernel, out).phase());
}

/// The taps of a transposed convolution along each axis are numbered phase + stride * lap.
struct Transposed {
    explicit Transposed(const StepLayout& step)
        : dimensions(step.op().operation.is<ir::ConvTranspose1d>() ? 1 : 2),
          stride(dimensions == 1 ? step.op().operation.as<ir::ConvTranspose1d>().stride
                                 : step.op().operation.as<ir::ConvTranspose2d>().stride),
          kernel({step.input_layout(0), nullptr}, dimensions),
          phases{std::min(stride, kernel.size[0]), std::min(stride, kernel.size[1])},
          laps{divide_up(kernel.size[0], stride), divide_up(kernel.size[1], stride), 1} {}

    int64_t filter_floats() const { return laps[0] * laps[1] * kernel.count; }
    int64_t scratch_bytes() const {
        return row_bytes(Type::f32, filter_floats() * phases[0] * phases[1] * kernel.channels);
    }

    /// Makes the filters of each phase of one output channel from its `taps`, which are by input channel.
    void rearrange(const float* taps, float* filters) const {
        std::fill_n(filters, filter_floats() * phases[0] * phases[1], 0.0F);
        for (int64_t y = 0; y < kernel.size[1]; ++y) {
            for (int64_t x = 0; x < kernel.size[0]; ++x) {
                const float* const from = taps + y * kernel.size[0] + x;
                float* const to = filters + (y % stride * phases[0] + x % stride) * filter_floats() +
                                  (laps[1] - 1 - y / stride) * laps[0] + (laps[0] - 1 - x / stride);
                for (int64_t i = 0; i < kernel.count; ++i) to[i * laps[0] * laps[1]] = from[i * kernel.places()];
            }
        }
    }

    int dimensions;
    int64_t stride;
    /// Its channels are the result's, and it has a volume for each of the image's.
    Volumes kernel;
    std::array<int64_t, 2> phases;
    Extents laps;
};

/// A stride longer than the kernel leaves gaps that no phase fills. With many more laps than places, nearly all of the
/// products would be with padding.
bool accepts_transposed(const StepLayout& step) {
    const Transposed form(step);
    const Volumes image({step.input_layout(1), nullptr}, form.dimensions);
    const auto is_covered = [&](int axis) { return form.phases[axis] == form.stride || image.size[axis] == 1; };
    return accepts(step) && form.laps[0] <= 40 * image.size[0] && is_covered(0) && is_covered(1) &&
           form.kernel.places() <= INT32_MAX;
}

void add_transposed(const BoundStep& step, Phases& phases) {
    Transposed form(step);
    form.kernel.data = step.input(0).data;
    const int64_t floats = form.filter_floats() * form.phases[0] * form.phases[1];
    const View filters{ir::Layout::dense({Type::f32, {floats, form.kernel.channels, 1, 1}}), step.scratch()};
    phases.push_back(
        each_item(form.kernel.channels, 16 * floats, row_bytes(Type::f32, floats),
                  [=, widen = widen_for(step.kernels, step.input(0).type)](int64_t filter, Worker& worker) {
                      const Volumes& kernel = form.kernel;
                      for (int64_t i = 0; i < kernel.count; ++i)
                          widen(kernel.channel(i, filter), worker.floats() + i * kernel.places(), kernel.places());
                      form.rearrange(worker.floats(), filters.row<float>(filter));
                  }));

    Patches patches{Volumes(step.input(1), form.dimensions), {}, form.laps, {}, step.kernels};
    for (int axis = 0; axis < 3; ++axis) {
        patches.slides[axis].padding = static_cast<int32_t>(form.laps[axis] - 1);
        patches.places[axis] = patches.image.size[axis] + form.laps[axis] - 1;
    }
    phases.push_back(Convolution(patches, filters, Volumes(step.output(), form.dimensions), form.phases).phase());
}

}  // namespace

const OpKernel convolution_kernel{accepts, add_convolution};
const OpKernel transposed_convolution_kernel{accepts_transposed, add_transposed,
                                             [](const StepLayout& step) { return Transposed(step).scratch_bytes(); }};

}  // namespace tenon::cpu
