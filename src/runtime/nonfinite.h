#pragma once

#include <optional>

#include "compile/compile.h"

// Which NaNs and infinities in an op's result are faults.
namespace tenon::runtime {

struct BadElement {
    /// Counted through all four axes.
    int64_t element;
    float value;
};

struct Finding {
    BadElement result;
    /// The input that had a NaN or an infinity already, if one is to blame.
    std::optional<int> input;
    BadElement cause;
};

/// Whether a result has anything that is not finite. Of a table, only the rows that the op stored count.
bool has_nonfinite(const ir::Op& op, const device::Operands& operands);

/// The first element of the result that is a NaN or an unexpected infinity. `op` is one of `program`'s, and `operands`
/// are in host memory, with the inputs as they were before it ran.
std::optional<Finding> find_fault(const ir::Program& program, const compile::Origins& origins, const ir::Op& op,
                                  const device::Operands& operands);

}  // namespace tenon::runtime
