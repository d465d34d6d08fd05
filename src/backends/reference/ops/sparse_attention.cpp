#include <algorithm>
#include <cmath>

#include "backends/reference/kernel_table.h"
#include "types/half.h"

namespace tenon::reference {
namespace {

void lightning_indexer(const ir::LightningIndexer& /*op*/, const Operands& o, Items rows) {
    RowReader q(o.in[0]);
    RowReader k(o.in[1]);
    RowReader masks(o.in[3]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto mask = masks(repeated(o.in[3], index));
        out.generate(index, [&](int64_t key) {
            double score = mask[key];
            for (int64_t head = 0; head < o.in[0].shape[1] && mask[key] != -INFINITY; ++head) {
                const double match = dot(q({head, index.i1, index.i3}), k({0, key, index.i3}));
                score += std::max(match, 0.0) * element<float>(o.in[2], head, index);
            }
            return score;
        });
    }
}

bool keys_hold_floats(const ir::Operation& /*operation*/, const ir::Inputs& inputs, const ir::Layout& /*output*/) {
    return holds_floats(inputs.layouts[1]->type);
}

/// Entries are moved as they are stored, which makes this fast enough to be the CPU's kernel too.
template <class Entry>
void keep_picked_cells(const Operands& o, RowIndex index, Entry hidden) {
    const View& picks = o.in[1];
    const View& scores = o.in[2];
    const View& blocks = o.in[3];
    const View& extra = o.in[4];
    const int64_t cells = o.out.shape[0];
    const int64_t pick_limit = blocks ? blocks.shape[1] : scores ? scores.shape[0] : cells;
    const int64_t members = blocks ? blocks.shape[0] : 1;
    const int64_t extra_cells = extra ? extra.shape[0] : 0;
    const std::byte* const mask = address(o.in[0], 0, repeated(o.in[0], index));
    std::byte* const out = address(o.out, 0, index);
    const auto set = [&, stride = o.out.strides[0]](int64_t cell, Entry entry) {
        *reinterpret_cast<Entry*>(out + cell * stride) = entry;
    };
    const auto keep = [&](int32_t cell) {
        if (cell >= 0 && cell < cells) set(cell, *reinterpret_cast<const Entry*>(mask + cell * o.in[0].strides[0]));
    };

    copy_strided(out, o.out.strides[0], reinterpret_cast<const std::byte*>(&hidden), 0, cells, sizeof hidden);
    for (int64_t i = 0; i < picks.shape[0]; ++i) {
        const int32_t pick = element<int32_t>(picks, i, index);
        if (pick < 0 || pick >= pick_limit || (scores && !(element<float>(scores, pick, index) > -INFINITY))) continue;
        for (int64_t member = 0; member < members; ++member)
            keep(blocks ? element<int32_t>(blocks, member, {pick}) : pick);
    }
    for (int64_t i = 0; i < extra_cells; ++i) keep(element<int32_t>(extra, i, index));
}

void top_k_mask(const ir::TopKMask& /*op*/, const Operands& o, Items rows) {
    for (const int64_t row : rows) {
        if (o.out.type == Type::f16) {
            keep_picked_cells(o, row_index(o.out, row), to_f16(-INFINITY));
        } else {
            keep_picked_cells(o, row_index(o.out, row), -INFINITY);
        }
    }
}

}  // namespace

void add_sparse_attention_kernels(KernelTable& table) {
    table.add<lightning_indexer>(output_rows, keys_hold_floats);
    table.add<top_k_mask>();
}

}  // namespace tenon::reference
