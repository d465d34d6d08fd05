#pragma once

#include <optional>
#include <vector>

#include "device/view.h"

namespace tenon::runtime {

/// Reads a tensor in host memory, of any type and strides, as floats. Elements are numbered through all four axes.
class ElementReader {
public:
    explicit ElementReader(const device::View& tensor) : tensor_(tensor) {}

    float operator[](int64_t element) { return row(element / tensor_.shape[0])[element % tensor_.shape[0]]; }

    /// The first NaN or infinity in [first, end). Integers have none.
    std::optional<int64_t> next_nonfinite(int64_t first, int64_t end);

private:
    const std::vector<float>& row(int64_t index);

    device::View tensor_;
    int64_t decoded_row_ = -1;
    std::vector<float> decoded_;
};

/// The place of an element along each axis.
ir::Shape coordinates_of(const ir::Shape& shape, int64_t element);

}  // namespace tenon::runtime
