#pragma once

#include "ir/ops/input.h"

// Ops that shrink, enlarge and cut up images.
namespace tenon::ir {

enum class PoolFunction : int32_t {
    max,
    /// Padding counts as zeros.
    mean,
    /// Padding is left out of the count.
    mean_inside,
};

/// Reduces windows that slide over axes 0 and 1.
struct Pool {
    static constexpr std::string_view name = "pool";

    struct Axis {
        int32_t size = 1;
        int32_t stride = 1;
        int32_t padding = 0;
        /// How many windows there are. It does not follow from the rest, because the far end may be padded more.
        int64_t places = 1;
    };

    PoolFunction function;
    Axis x;
    Axis y;

    TensorType result(const Input& image) const;
};

enum class ResizeFilter : int32_t {
    nearest,
    bilinear,
    /// When shrinking, widens the filter to cover every source pixel.
    bilinear_antialiased,
    bicubic,
};

/// Resamples axes 0 and 1 with a filter, and axes 2 and 3 with the nearest element.
struct Resize {
    static constexpr std::string_view name = "interpolate";

    Shape shape;
    ResizeFilter filter;
    /// Matches the centres of the corner pixels, and not the outer edges.
    bool align_corners;

    TensorType result(const Input& image) const;
    bool operator==(const Resize&) const = default;
};

/// Cuts [channel, w, h] into square windows [channel, size, size, window], row by row, padding with zeros.
struct SplitWindows {
    static constexpr std::string_view name = "win_part";

    int32_t size;

    TensorType result(const Input& image) const;
};

/// Undoes SplitWindows.
struct JoinWindows {
    static constexpr std::string_view name = "win_unpart";

    int32_t size;
    int64_t width;
    int64_t height;

    TensorType result(const Input& windows) const;
    bool operator==(const JoinWindows&) const = default;
};

}  // namespace tenon::ir
