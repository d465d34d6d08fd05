#include "ir/ops/sparse_attention.h"

#include "base/error.h"

namespace tenon::ir {

TensorType LightningIndexer::result(const Input& q, const Input& k, const Input& weights, const Input& mask) const {
    const auto [d, heads, queries, sequences] = q.shape;
    const int64_t keys = k.shape[2];
    require_type(q, Type::f32, "the queries");
    require_type(weights, Type::f32, "the weights");
    require_type(mask, Type::f16, "the mask");
    require_shape(k, {d, 1, keys, sequences}, "the keys");
    require_shape(weights, {heads, queries, 1, sequences}, "the weights");
    require_shape(mask, {keys, queries, 1, divides(mask.shape[3], sequences) ? mask.shape[3] : sequences}, "the mask");
    return {Type::f32, {keys, queries, 1, sequences}};
}

TensorType TopKMask::result(const Input& mask, const Input& picks, const OptionalInput& scores,
                            const OptionalInput& blocks, const OptionalInput& extra) const {
    const auto rows_of_picks = [&](int64_t length) {
        return Shape{length, picks.shape[1], picks.shape[2], picks.shape[3]};
    };
    const TensorType out{mask.type, rows_of_picks(mask.shape[0])};
    require(mask.type == Type::f16 || mask.type == Type::f32, "the mask must be f16 or f32, not {}", mask);
    require_type(picks, Type::i32, "the picks");
    require(tiles(mask, out), "the mask {} cannot be repeated to the rows of {}", mask, picks);
    if (blocks) {
        require_type(*blocks, Type::i32, "the blocks");
        require_rank(*blocks, 2, "the blocks");
    }
    if (scores) {
        require_type(*scores, Type::f32, "the scores");
        require_shape(*scores, rows_of_picks(blocks ? blocks->shape[1] : scores->shape[0]), "the scores");
    }
    if (extra) {
        require_type(*extra, Type::i32, "the extra cells");
        require_shape(*extra, rows_of_picks(extra->shape[0]), "the extra cells");
    }
    return out;
}

}  // namespace tenon::ir
