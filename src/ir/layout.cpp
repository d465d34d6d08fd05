#include "ir/layout.h"

#include "base/format.h"

namespace tenon::ir {

Layout Layout::dense(const TensorType& tensor) {
    Layout layout{tensor, {info(tensor.type).block_bytes, row_bytes(tensor.type, tensor.shape[0]), 0, 0}};
    for (int axis = 2; axis < max_dims; ++axis) {
        layout.strides[axis] = layout.strides[axis - 1] * tensor.shape[axis - 1];
    }
    return layout;
}

int64_t Layout::extent() const {
    if (empty()) return 0;
    const TypeInfo& element = info(type);
    const int64_t blocks = element.block_elements == 1 ? shape[0] : shape[0] / element.block_elements;
    int64_t bytes = element.block_bytes + (blocks - 1) * strides[0];
    for (int axis = 1; axis < max_dims; ++axis) bytes += (shape[axis] - 1) * strides[axis];
    return bytes;
}

bool Layout::has_dense_rows() const {
    const TypeInfo& element = info(type);
    return strides[0] == element.block_bytes || shape[0] == element.block_elements;
}

bool Layout::is_dense() const {
    int64_t expected = row_bytes(type, shape[0]);
    for (int axis = 1; axis < max_dims; ++axis) {
        if (shape[axis] != 1 && strides[axis] != expected) return false;
        expected *= shape[axis];
    }
    return has_dense_rows();
}

std::string describe(const TensorType& tensor) {
    int rank = max_dims;
    while (rank > 1 && tensor.shape[rank - 1] == 1) --rank;
    std::string text = format("{}[{}", tensor.type, tensor.shape[0]);
    for (int axis = 1; axis < rank; ++axis) text += format(", {}", tensor.shape[axis]);
    return text + "]";
}

}  // namespace tenon::ir
