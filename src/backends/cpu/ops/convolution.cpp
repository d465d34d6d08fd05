// Convolutions as products whose patches are never stored: a panel of them, with a place in each vector lane, is
// gathered from the image just before it meets the filters.

#include <cstring>

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// An item is a block of places under a block of filters. Gathering is repaid by many filters, and widening by many
/// places.
constexpr int64_t block_places = 256;
constexpr int64_t block_filters = 2 * max_tile_columns;
/// Whole channels with about this many taps are summed at a time, so that their panel stays in the nearest cache.
constexpr int64_t stretch_taps = 224;

/// An image or the result as volumes [w, h, d] with channels, whichever axes it really has.
struct Volumes {
    Volumes(const View& view, bool has_depth, int64_t channel_count)
        : data(view.data),
          size{view.shape[0], view.shape[1], has_depth ? view.shape[2] : 1},
          strides{view.strides[0], view.strides[1], view.strides[2]},
          channels(channel_count),
          channel_stride(view.strides[has_depth ? 3 : 2]),
          volume_stride(view.strides[3] * (has_depth ? channel_count : 1)),
          count(view.shape[3] / (has_depth ? channel_count : 1)) {}

    int64_t places() const { return size[0] * size[1] * size[2]; }
    std::byte* channel(int64_t volume, int64_t index) const {
        return data + volume * volume_stride + index * channel_stride;
    }

    std::byte* data;
    std::array<int64_t, 3> size;
    std::array<int64_t, 3> strides;
    int64_t channels;
    int64_t channel_stride;
    int64_t volume_stride;
    int64_t count;
};

ir::Conv3d geometry_of(const StepLayout& step) {
    const ir::Operation& operation = step.op().operation;
    if (operation.is<ir::Conv3d>()) return operation.as<ir::Conv3d>();
    const auto flat = operation.as<ir::Conv2d>();
    return {{flat.x, flat.y, {}}, static_cast<int32_t>(step.input_layout(0).shape[2])};
}

class Convolution {
public:
    Convolution(const BoundStep& step, const ir::Conv3d& op, bool has_depth)
        : slides_(op.slides),
          kernel_(step.input(0)),
          taps_{kernel_.shape[0], kernel_.shape[1], has_depth ? kernel_.shape[2] : 1},
          channel_taps_(taps_[0] * taps_[1] * taps_[2]),
          image_(step.input(1), has_depth, op.channels),
          out_(step.output(), has_depth, kernel_.shape[3] / (has_depth ? op.channels : 1)),
          stretch_channels_(divide_up(op.channels, divide_up(op.channels * channel_taps_, stretch_taps))),
          filter_blocks_(divide_up(out_.channels, block_filters)),
          product_(*step.kernels.plain_product),
          widen_(widen_for(step.kernels, kernel_.type)),
          copy_(step.kernels.rows.copy) {}

    int64_t items() const { return out_.count * place_blocks() * filter_blocks_; }
    int64_t item_cost() const {
        return std::min(out_.places(), block_places) * filters_per_block() * image_.channels * channel_taps_ / 8;
    }
    int64_t workspace_bytes() const {
        return panel_bytes() + row_bytes(Type::f32, filters_per_block() * stretch_channels_ * channel_taps_);
    }

    void run(int64_t item, Worker& worker) const {
        const int64_t first_filter = item % filter_blocks_ * filters_per_block();
        const int64_t filters = std::min(filters_per_block(), out_.channels - first_filter);
        const int64_t first_place = item / filter_blocks_ % place_blocks() * block_places;
        const int64_t end_place = std::min(first_place + block_places, out_.places());
        const int64_t volume = item / filter_blocks_ / place_blocks();
        std::byte* const panel = worker.workspace;
        auto* const widened = reinterpret_cast<float*>(panel + panel_bytes());

        for (int64_t channel = 0; channel < image_.channels; channel += stretch_channels_) {
            const int64_t channels = std::min(stretch_channels_, image_.channels - channel);
            const int64_t length = channels * channel_taps_;
            std::array<Column, block_filters> columns;
            for (int64_t i = 0; i < filters; ++i) {
                const int64_t start = ((first_filter + i) * image_.channels + channel) * channel_taps_;
                widen_(kernel_.data + row_bytes(kernel_.type, start), widened + i * length, length);
                auto* const sums = reinterpret_cast<float*>(out_.channel(volume, first_filter + i));
                columns[i] = {reinterpret_cast<const std::byte*>(widened + i * length), sums,
                              channel > 0 ? sums : nullptr};
            }
            for (int64_t place = first_place; place < end_place; place += product_.panel_rows) {
                const int64_t places = std::min(product_.panel_rows, end_place - place);
                gather(image_.channel(volume, channel), channels, place, places, reinterpret_cast<float*>(panel));
                for (int64_t i = 0; i < filters; i += max_tile_columns) {
                    const Tile tile{place, places, &columns[i], std::min(max_tile_columns, filters - i),
                                    Activation::identity};
                    product_.multiply_panel(panel, length, tile, {panel, 0});
                }
            }
        }
    }

private:
    int64_t place_blocks() const { return divide_up(out_.places(), block_places); }
    int64_t filters_per_block() const { return divide_up(out_.channels, filter_blocks_); }
    int64_t panel_bytes() const { return round_up(product_.panel_bytes(stretch_channels_ * channel_taps_), 64); }

    /// Fills a panel with the patches of `count` consecutive places. Padding and spare lanes are zero.
    void gather(const std::byte* image, int64_t channels, int64_t first, int64_t count, float* panel) const {
        std::fill_n(panel, channels * channel_taps_ * product_.panel_rows, 0.0F);
        for (int64_t lane = 0; lane < count;) {
            const int64_t row = (first + lane) / out_.size[0];
            const int64_t x = (first + lane) % out_.size[0];
            const int64_t run = std::min(count - lane, out_.size[0] - x);
            for (int64_t kz = 0; kz < taps_[2]; ++kz) {
                const int64_t z = slides_[2].source(row / out_.size[1], kz);
                for (int64_t ky = 0; ky < taps_[1]; ++ky) {
                    const int64_t y = slides_[1].source(row % out_.size[1], ky);
                    if (y < 0 || y >= image_.size[1] || z < 0 || z >= image_.size[2]) continue;
                    gather_row(image + y * image_.strides[1] + z * image_.strides[2], channels, x, run,
                               panel + (kz * taps_[1] + ky) * taps_[0] * product_.panel_rows + lane);
                }
            }
            lane += run;
        }
    }

    /// The part of `gather` for one row of the kernel, and `count` places within one row of the result.
    void gather_row(const std::byte* row, int64_t channels, int64_t first, int64_t count, float* lanes) const {
        const ir::Slide& slide = slides_[0];
        const int64_t step = slide.stride * image_.strides[0];
        const int64_t channel_floats = channel_taps_ * product_.panel_rows;
        for (int64_t kx = 0; kx < taps_[0]; ++kx, lanes += product_.panel_rows) {
            const auto [begin, end] = slide.steps_inside(slide.source(first, kx), count, image_.size[0]);
            if (begin == end) continue;
            const std::byte* const source = row + slide.source(first + begin, kx) * image_.strides[0];
            if (step == sizeof(float)) {
                copy_(source, image_.channel_stride, reinterpret_cast<std::byte*>(lanes + begin),
                      row_bytes(Type::f32, channel_floats), channels, (end - begin) * step);
                continue;
            }
            for (int64_t channel = 0; channel < channels; ++channel) {
                const std::byte* from = source + channel * image_.channel_stride;
                float* const to = lanes + channel * channel_floats;
                for (int64_t i = begin; i < end; ++i, from += step) std::memcpy(to + i, from, sizeof(float));
            }
        }
    }

    std::array<ir::Slide, 3> slides_;
    View kernel_;
    std::array<int64_t, 3> taps_;
    int64_t channel_taps_;
    Volumes image_;
    Volumes out_;
    int64_t stretch_channels_;
    int64_t filter_blocks_;
    const ProductKernels& product_;
    Widen widen_;
    decltype(RowKernels::copy) copy_;
};

bool accepts(const StepLayout& step) {
    const ir::Layout& kernel = step.input_layout(0);
    const ir::Layout& out = step.layout(step.op().output);
    return kernel.is_dense() && holds_floats(kernel.type) && !info(kernel.type).quantized &&
           kernel.shape[2] <= INT32_MAX && step.input_layout(1).type == Type::f32 && out.type == Type::f32 &&
           out.is_dense();
}

void add_convolution(const BoundStep& step, Phases& phases) {
    const Convolution convolution(step, geometry_of(step), step.op().operation.is<ir::Conv3d>());
    phases.push_back(each_item(convolution.items(), convolution.item_cost(), convolution.workspace_bytes(),
                               [convolution](int64_t item, Worker& worker) { convolution.run(item, worker); }));
}

}  // namespace

const OpKernel convolution_kernel{accepts, add_convolution};

}  // namespace tenon::cpu
