#include "ir/ops/norm.h"

#include "base/error.h"

namespace tenon::ir {

TensorType GroupNorm::result(const Input& x) const {
    require(groups > 0, "cannot divide {} into {} groups", x, groups);
    return x;
}

}  // namespace tenon::ir
