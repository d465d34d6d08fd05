#pragma once

#include "ir/ops/input.h"

// Ops that choose which keys a query attends to.
namespace tenon::ir {

/// A cheap score of each key for each query: mask + the sum over heads of weight * relu(q . k), giving
/// [key, query, 1, sequence]. Where the mask is -infinity, so is the score, whatever the key.
///   q [d, head, query, sequence]          k [d, 1, key, sequence]
///   weights [head, query, 1, sequence]    mask, f16, [key, query, 1, sequence], repeated along axis 3
struct LightningIndexer {
    static constexpr std::string_view name = "lightning_indexer";

    TensorType result(const Input& q, const Input& k, const Input& weights, const Input& mask) const;
};

/// For each row of `picks`, a row that is -infinity but for the cells that it picks and those that its row of `extra`
/// lists. Those are taken from `mask`, which is repeated along axes 1 to 3.
///
/// A pick is a cell or, with `blocks` [member, pick], stands for its members. With `scores` [pick, rows of `picks`], a
/// pick counts only if its score is above -infinity. Picks and cells that are out of range are passed over.
struct TopKMask {
    static constexpr std::string_view name = "top_k_mask";

    TensorType result(const Input& mask, const Input& picks, const OptionalInput& scores, const OptionalInput& blocks,
                      const OptionalInput& extra) const;
};

}  // namespace tenon::ir
