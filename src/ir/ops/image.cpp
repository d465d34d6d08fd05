#include "ir/ops/image.h"

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

int64_t window_count(int32_t size, int64_t width, int64_t height) {
    require(size > 0, "the window size must be positive, not {}", size);
    return product(sum(width, size - 1) / size, sum(height, size - 1) / size);
}

}  // namespace

TensorType Pool::result(const Input& image) const {
    require(function >= PoolFunction::max && function <= PoolFunction::mean_inside, "there is no function {}",
            static_cast<int>(function));
    for (const Axis& axis : {x, y}) {
        require(axis.size > 0 && axis.stride > 0 && axis.places > 0,
                "a window of {} with stride {} and padding {} does not fit {}", axis.size, axis.stride, axis.padding,
                image);
    }
    return {Type::f32, {x.places, y.places, image.shape[2], image.shape[3]}};
}

TensorType Resize::result(const Input& image) const {
    require(filter >= ResizeFilter::nearest && filter <= ResizeFilter::bicubic, "there is no filter {}",
            static_cast<int>(filter));
    const TensorType out{image.type, shape};
    require(out.empty() || !image.empty(), "cannot make {} from {}", out, image);
    return out;
}

TensorType SplitWindows::result(const Input& image) const {
    require_rank(image, 3, "the image");
    return {image.type, {image.shape[0], size, size, window_count(size, image.shape[1], image.shape[2])}};
}

TensorType JoinWindows::result(const Input& windows) const {
    require(
        windows.shape[3] >= window_count(size, width, height) && windows.shape[1] >= size && windows.shape[2] >= size,
        "{} does not hold the windows of size {} that cover {} by {}", windows, size, width, height);
    return {windows.type, {windows.shape[0], width, height, 1}};
}

}  // namespace tenon::ir
