#include "runtime/element_reader.h"

#include <algorithm>
#include <cmath>

namespace tenon::runtime {

const std::vector<float>& ElementReader::row(int64_t index) {
    if (index == decoded_row_) return decoded_;
    const TypeInfo& type = info(tensor_.type);
    const int64_t length = tensor_.shape[0];
    const int64_t run = tensor_.has_dense_rows() ? length : type.block_elements;
    decoded_.resize(length);
    const std::byte* from = tensor_.row(index);
    for (int64_t i = 0; i < length; i += run, from += tensor_.strides[0]) type.decode(from, &decoded_[i], run);
    decoded_row_ = index;
    return decoded_;
}

std::optional<int64_t> ElementReader::next_nonfinite(int64_t first, int64_t end) {
    if (!holds_floats(tensor_.type)) return std::nullopt;
    while (first < end) {
        const int64_t column = first % tensor_.shape[0];
        const auto values =
            std::span(row(first / tensor_.shape[0])).subspan(column, std::min(tensor_.shape[0] - column, end - first));
        const auto found = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
        first += found - values.begin();
        if (found != values.end()) return first;
    }
    return std::nullopt;
}

ir::Shape coordinates_of(const ir::Shape& shape, int64_t element) {
    ir::Shape place{};
    for (int axis = 0; axis < ir::max_dims; element /= shape[axis++]) place[axis] = element % shape[axis];
    return place;
}

}  // namespace tenon::runtime
