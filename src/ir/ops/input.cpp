#include "ir/ops/input.h"

#include "base/error.h"

namespace tenon::ir {

std::string describe(const Input& input) {
    const TensorType& tensor = input;
    return input.name != nullptr && *input.name != '\0' ? format("'{}' {}", input.name, tensor) : describe(tensor);
}

bool tiles(const TensorType& part, const TensorType& whole) {
    if (part.empty()) return whole.empty();
    for (int axis = 0; axis < max_dims; ++axis) {
        if (!divides(part.shape[axis], whole.shape[axis])) return false;
    }
    return true;
}

void require_type(const Input& input, Type type, std::string_view role) {
    require(input.type == type, "{} must be {}, not {}", role, type, input);
}

void require_shape(const Input& input, const Shape& shape, std::string_view role) {
    require(input.shape == shape, "{} must be {}, not {}", role, TensorType{input.type, shape}, input);
}

void require_rank(const Input& input, int rank, std::string_view role) {
    for (int axis = rank; axis < max_dims; ++axis) {
        require(input.shape[axis] == 1, "{} must be {}-dimensional, not {}", role, rank, input);
    }
}

void require_same_shape(const Input& a, const Input& b) {
    require(a.shape == b.shape, "{} and {} must have the same shape", a, b);
}

}  // namespace tenon::ir
