#pragma once

#include "ir/ops/input.h"

// Ops that sum or rank elements.
namespace tenon::ir {

/// The sum of all elements.
struct Sum {
    static constexpr std::string_view name = "sum";

    TensorType result(const Input& x) const { return {x.type, {1, 1, 1, 1}}; }
};

/// The sum of each row.
struct SumRows {
    static constexpr std::string_view name = "sum_rows";

    TensorType result(const Input& x) const { return {x.type, {1, x.shape[1], x.shape[2], x.shape[3]}}; }
};

/// The mean of each row.
struct Mean {
    static constexpr std::string_view name = "mean";

    TensorType result(const Input& x) const { return {Type::f32, {1, x.shape[1], x.shape[2], x.shape[3]}}; }
};

/// The running sum along each row, including the element itself.
struct CumSum {
    static constexpr std::string_view name = "cumsum";

    TensorType result(const Input& x) const { return x; }
};

/// The number of places where two tensors are equal.
struct CountEqual {
    static constexpr std::string_view name = "count_equal";

    TensorType result(const Input& a, const Input& b) const;
};

/// The mean over rows of -sum(labels * log(softmax(logits))). Labels of type i32 are [row], and name the class
/// whose label is 1; a negative one names none.
struct CrossEntropy {
    static constexpr std::string_view name = "cross_entropy_loss";

    TensorType result(const Input& logits, const Input& labels) const;
};

/// The index of the largest element in each row of a matrix; of equals, the last.
struct ArgMax {
    static constexpr std::string_view name = "argmax";

    TensorType result(const Input& x) const;
};

/// The indices that sort each row. Equals keep their order, and NaNs come last.
struct Argsort {
    static constexpr std::string_view name = "argsort";

    bool descending;
    /// Unless 0, only so many of the first indices of each row need be stored.
    int32_t needed = 0;

    TensorType result(const Input& x) const;
    bool operator==(const Argsort&) const = default;
};

/// The first `k` indices of a descending Argsort, in no promised order.
struct TopK {
    static constexpr std::string_view name = "top_k";

    int64_t k;

    TensorType result(const Input& x) const;
};

}  // namespace tenon::ir
