#pragma once

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {

using Extents = std::array<int64_t, 3>;

/// An image or a result as volumes [w, h, d] with channels, whichever axes it really has.
struct Volumes {
    /// With three `dimensions`, the last axis has `channel_count` channels of each volume in turn.
    Volumes(const View& view, int dimensions, int64_t channel_count = 1);

    int64_t places() const { return size[0] * size[1] * size[2]; }
    std::byte* channel(int64_t volume, int64_t index) const {
        return data + volume * volume_stride + index * channel_stride;
    }

    std::byte* data;
    Extents size{1, 1, 1};
    Extents strides{};
    int64_t channels;
    int64_t channel_stride;
    int64_t volume_stride;
    int64_t count;
};

/// What a kernel meets at each of its places on an F32 image.
struct Patches {
    /// Whole channels with about this many taps are gathered at a time, so that their panel stays in the nearest cache.
    int64_t stretch_channels() const;
    int64_t channel_taps() const { return taps[0] * taps[1] * taps[2]; }
    int64_t place_count() const { return places[0] * places[1] * places[2]; }

    /// Fills a panel for Kernels::plain_product with the patches of `count` consecutive places, over `channels`
    /// channels from the one at `first_channel`. Padding and spare lanes are zero.
    void gather(const std::byte* first_channel, int64_t channels, int64_t first, int64_t count, float* panel) const;

    Volumes image;
    std::array<ir::Slide, 3> slides;
    Extents taps;
    Extents places;
    const Kernels& kernels;

private:
    void gather_row(const std::byte* row, int64_t channels, int64_t first, int64_t count, float* lanes) const;
};

}  // namespace tenon::cpu
