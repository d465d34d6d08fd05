// LightningIndexer. A block of keys is widened and transposed once, and then scored for several queries.

#include <cmath>
#include <utility>

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    const ir::Op& op = step.op();
    return step.has_float_rows(op.inputs[0]) && step.input_layout(1).has_dense_rows() &&
           step.has_float_rows(op.inputs[2]) && step.input_layout(3).has_dense_rows() && step.has_float_rows(op.output);
}

void add_indexer(const BoundStep& step, Phases& phases) {
    const View q = step.input(0);
    const View k = step.input(1);
    const View weights = step.input(2);
    const View mask = step.input(3);
    const View out = step.output();
    const Kernels* const kernels = &step.kernels;
    const Widen widen_key = widen_for(*kernels, k.type);
    const Widen widen_mask = widen_for(*kernels, mask.type);
    const int64_t length = q.shape[0];
    const int64_t key_bytes = row_bytes(k.type, length);
    const int64_t block_keys = kernels->attention.index_keys;
    // Enough queries to repay the transposition, and few enough to stay in the second-level cache.
    const int64_t block_queries = std::min(out.shape[1], divide_up<int64_t>(256, q.shape[1]));
    const ir::Shape blocks{block_keys * length * (4 + block_queries * q.shape[1] / 2),
                           divide_up(out.shape[0], block_keys), divide_up(out.shape[1], block_queries), out.shape[3]};
    const int64_t workspace_bytes = row_bytes(Type::f32, 2 * block_keys * (length + 1));

    phases.push_back(each_row(blocks, 1, workspace_bytes, [=](const RowIndex& block, Worker& worker) {
        float* const transposed = worker.floats();
        float* const widened = transposed + block_keys * length;
        float* const scores = widened + block_keys * length;
        float* const biases = scores + block_keys;
        const int64_t first_key = block.i1 * block_keys;
        const int64_t keys = std::min(block_keys, out.shape[0] - first_key);
        const auto read_keys = [&] {
            for (int64_t i = 0; i < keys; ++i) {
                // The next block comes while this one is scored.
                const std::byte* const next = k.row(0, std::min(first_key + block_keys + i, k.shape[2] - 1), block.i3);
                for (int64_t at = 0; at < key_bytes; at += 64) __builtin_prefetch(next + at, 0, 2);
                widen_key(k.row(0, first_key + i, block.i3), widened + i * length, length);
            }
            std::fill(widened + keys * length, widened + block_keys * length, 0.0F);
            kernels->rows.transpose(widened, length, transposed, block_keys, length, block_keys);
        };

        bool has_keys = false;
        const int64_t end = std::min((block.i2 + 1) * block_queries, out.shape[1]);
        for (int64_t query = block.i2 * block_queries; query < end; ++query) {
            const RowIndex row(query, 0, block.i3);
            widen_mask(row.in_repeated<uint16_t>(mask) + first_key, biases, keys);
            if (std::any_of(biases, biases + keys, [](float bias) { return bias != -INFINITY; })) {
                if (!std::exchange(has_keys, true)) read_keys();
                const IndexQuery heads{q.row<float>(0, query, block.i3), q.strides[1] / int64_t{sizeof(float)}, length,
                                       row.in(weights), q.shape[1]};
                kernels->attention.score_for_index(heads, transposed, scores);
            }
            float* const results = row.in(out) + first_key;
            for (int64_t i = 0; i < keys; ++i) results[i] = biases[i] != -INFINITY ? scores[i] + biases[i] : biases[i];
        }
    }));
}

}  // namespace

const OpKernel indexer_kernel{accepts, add_indexer};

}  // namespace tenon::cpu
