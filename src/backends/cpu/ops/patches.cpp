#include "backends/cpu/ops/patches.h"

#include <cstring>

#include "base/arithmetic.h"

namespace tenon::cpu {

Volumes::Volumes(const View& view, int dimensions, int64_t channel_count)
    : data(view.data),
      channels(dimensions == 3 ? channel_count : view.shape[dimensions]),
      channel_stride(view.strides[dimensions]),
      volume_stride(dimensions == 3 ? channel_stride * channels : view.strides[dimensions + 1]),
      count(dimensions == 3 ? view.shape[3] / channels : view.shape[dimensions + 1]) {
    std::copy_n(view.shape.begin(), dimensions, size.begin());
    std::copy_n(view.strides.begin(), dimensions, strides.begin());
}

int64_t Patches::stretch_channels() const {
    constexpr int64_t stretch_taps = 224;
    return divide_up(image.channels, divide_up(image.channels * channel_taps(), stretch_taps));
}

void Patches::gather(const std::byte* first_channel, int64_t channels, int64_t first, int64_t count,
                     float* panel) const {
    const int64_t panel_rows = kernels.plain_product->panel_rows;
    std::fill_n(panel, channels * channel_taps() * panel_rows, 0.0F);
    for (int64_t lane = 0; lane < count;) {
        const int64_t row = (first + lane) / places[0];
        const int64_t x = (first + lane) % places[0];
        const int64_t run = std::min(count - lane, places[0] - x);
        for (int64_t kz = 0; kz < taps[2]; ++kz) {
            const int64_t z = slides[2].source(row / places[1], kz);
            for (int64_t ky = 0; ky < taps[1]; ++ky) {
                const int64_t y = slides[1].source(row % places[1], ky);
                if (y < 0 || y >= image.size[1] || z < 0 || z >= image.size[2]) continue;
                gather_row(first_channel + y * image.strides[1] + z * image.strides[2], channels, x, run,
                           panel + (kz * taps[1] + ky) * taps[0] * panel_rows + lane);
            }
        }
        lane += run;
    }
}

/// The part of `gather` for one row of the kernel, and `count` places within one row of the result.
void Patches::gather_row(const std::byte* row, int64_t channels, int64_t first, int64_t count, float* lanes) const {
    const int64_t panel_rows = kernels.plain_product->panel_rows;
    const ir::Slide& slide = slides[0];
    const int64_t step = slide.stride * image.strides[0];
    const int64_t channel_floats = channel_taps() * panel_rows;
    for (int64_t kx = 0; kx < taps[0]; ++kx, lanes += panel_rows) {
        const auto [begin, end] = slide.steps_inside(slide.source(first, kx), count, image.size[0]);
        if (begin == end) continue;
        const std::byte* const source = row + slide.source(first + begin, kx) * image.strides[0];
        if (step == sizeof(float)) {
            kernels.rows.copy(source, image.channel_stride, reinterpret_cast<std::byte*>(lanes + begin),
                              row_bytes(Type::f32, channel_floats), channels, (end - begin) * step);
            continue;
        }
        for (int64_t channel = 0; channel < channels; ++channel) {
            const std::byte* from = source + channel * image.channel_stride;
            float* const to = lanes + channel * channel_floats;
            for (int64_t i = begin; i < end; ++i, from += step) std::memcpy(to + i, from, sizeof(float));
        }
    }
}

}  // namespace tenon::cpu
