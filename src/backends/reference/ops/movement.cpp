#include <algorithm>
#include <cstring>

#include "backends/reference/kernel_table.h"
#include "base/arithmetic.h"

namespace tenon::reference {
namespace {

/// Elements in one item of a copy: whole blocks of every type.
constexpr int64_t copy_piece = 1024;

int64_t copy_pieces(const ir::Operation&, const Operands& o) {
    return divide_up(o.out.elements(), copy_piece);
}

/// Conversions pass through floats, which must not be what loses precision.
bool convertible(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout& output) {
    const Type from = inputs.layouts[0]->type;
    return from == output.type || from == Type::i8 || from == Type::i16 || holds_floats(from) ||
           holds_floats(output.type);
}

/// A dense tensor as one long row.
View flattened(const View& view) {
    return view.is_dense() ? View{ir::Layout::dense({view.type, {view.elements(), 1, 1, 1}}), view.data} : view;
}

void copy_elements(const View& to, const View& from, int64_t first, int64_t limit) {
    const TypeInfo& type = info(to.type);
    const auto locate = [&](const View& view) {
        return view.row(first / view.shape[0]) + first % view.shape[0] / type.block_elements * view.strides[0];
    };
    const auto left_in_row = [&](const View& view) { return view.shape[0] - first % view.shape[0]; };
    while (first < limit) {
        const int64_t count = std::min({limit - first, left_in_row(to), left_in_row(from)});
        copy_strided(locate(to), to.strides[0], locate(from), from.strides[0], count / type.block_elements,
                     type.block_bytes);
        first += count;
    }
}

void copy(const ir::Copy& /*op*/, const Operands& o, Items pieces) {
    const View from = flattened(o.in[0]);
    const View to = flattened(o.out);
    const int64_t limit = std::min(pieces.limit * copy_piece, to.elements());
    if (from.type == to.type) return copy_elements(to, from, pieces.first * copy_piece, limit);
    std::array<float, copy_piece> staged;
    for (const int64_t piece : pieces) {
        const int64_t first = piece * copy_piece;
        const auto values = std::span(staged).first(std::min(copy_piece, limit - first));
        load_elements(from, first, values);
        store_elements(to, first, values);
    }
}

void concat(const ir::Concat& op, const Operands& o, Items rows) {
    const View& a = o.in[0];
    const View& b = o.in[1];
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        if (op.axis == 0) {
            copy_row(o.out, index, a, index);
            copy_row(o.out, index, b, index, a.shape[0]);
            continue;
        }
        ir::Shape place{0, index.i1, index.i2, index.i3};
        const bool in_a = place[op.axis] < a.shape[op.axis];
        if (!in_a) place[op.axis] -= a.shape[op.axis];
        copy_row(o.out, index, in_a ? a : b, {place[1], place[2], place[3]});
    }
}

void get_rows(const ir::GetRows& /*op*/, const Operands& o, Items rows) {
    const View& table = o.in[0];
    RowReader reader(table);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const int64_t chosen = checked_index(o.in[1], index.i1, {index.i2, index.i3}, table.shape[1], "get_rows: row");
        if (table.type == o.out.type) {
            copy_row(o.out, index, table, {chosen, index.i2, index.i3});
        } else {
            out.store(index, reader({chosen, index.i2, index.i3}));
        }
    }
}

void set_rows(const ir::SetRows& /*op*/, const Operands& o, Items rows) {
    const View& indices = o.in[1];
    RowReader values(o.in[0]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.in[0], row);
        const int64_t chosen =
            checked_index(indices, index.i1, repeated(indices, {index.i2, index.i3}), o.out.shape[1], "set_rows: row");
        out.store({chosen, index.i2, index.i3}, values(index));
    }
}

bool insertable(const ir::Operation& operation, const ir::Inputs&, const ir::Layout& output) {
    return output.is_dense() && (!operation.as<ir::Insert>().add || holds_floats(output.type));
}

void insert(const ir::Insert& op, const Operands& o, Items /*all*/) {
    const View& patch = o.in[1];
    if (o.out.data != o.in[0].data) copy_elements(flattened(o.out), flattened(o.in[0]), 0, o.out.elements());
    if (patch.empty()) return;
    View window = patch;
    window.data = o.out.data + op.offset;
    window.strides = {info(window.type).block_bytes, op.strides[0], op.strides[1], op.strides[2]};
    if (!op.add) return copy_elements(window, patch, 0, patch.elements());

    RowReader addends(patch);
    RowWriter out(window);
    // Rows of the window may overlap, so each is read afresh.
    std::vector<float> present(patch.shape[0]);
    for (int64_t row = 0; row < patch.rows(); ++row) {
        const RowIndex index = row_index(patch, row);
        const auto addend = addends(index);
        load_elements(window, row * patch.shape[0], present);
        out.generate(index, [&](int64_t i) { return present[i] + addend[i]; });
    }
}

/// Stands for a place that has no source, and is zero.
constexpr int64_t nowhere = -1;
constexpr int64_t endless = INT64_MAX;

/// Where a place along some axis of the output is in the input. So many places from there on have sources a step apart.
struct Run {
    int64_t source;
    int64_t step;
    int64_t count;
};

/// Fills rows by the Runs that `run_at(axis, place)` gives.
template <class RunAt>
void gather(const Operands& o, Items rows, RunAt run_at) {
    const View& in = o.in[0];
    const int64_t bytes = info(in.type).block_bytes;
    const int64_t length = o.out.shape[0];
    if (length == 0) return;
    for (int64_t row = rows.first; row < rows.limit;) {
        const RowIndex to = row_index(o.out, row);
        const Run down = run_at(1, to.i1);
        const int64_t count =
            std::min({down.count, o.out.shape[1] - to.i1, rows.limit - row, divide_up(copy_piece, length)});
        const RowIndex from{down.source, run_at(2, to.i2).source, run_at(3, to.i3).source};
        const bool rows_exist = from.i1 != nowhere && from.i2 != nowhere && from.i3 != nowhere;
        for (int64_t first = 0; first < length;) {
            const Run across = rows_exist ? run_at(0, first) : Run{nowhere, 0, endless};
            const int64_t elements = std::min(across.count, length - first);
            const bool exists = across.source != nowhere;
            std::byte* const target = address(o.out, first, to);
            const std::byte* const source = exists ? address(in, across.source, from) : zero_element.data();
            const int64_t next_element = across.step * in.strides[0];
            const int64_t next_row = exists ? down.step * in.strides[1] : 0;
            // Each call takes the longer side of the block.
            if (elements * 4 < count) {
                for (int64_t i = 0; i < elements; ++i)
                    copy_strided(target + i * o.out.strides[0], o.out.strides[1], source + i * next_element, next_row,
                                 count, bytes);
            } else {
                for (int64_t i = 0; i < count; ++i)
                    copy_strided(target + i * o.out.strides[1], o.out.strides[0], source + i * next_row, next_element,
                                 elements, bytes);
            }
            first += elements;
        }
        row += count;
    }
}

Run wrapped(int64_t place, int64_t length) {
    if (length == 1) return {0, 0, endless};
    // Divisions would take longer than copying a short row.
    if (place < 0 || place >= length) place = (place % length + length) % length;
    return {place, 1, length - place};
}

void repeat(const ir::Repeat& /*op*/, const Operands& o, Items rows) {
    gather(o, rows, [&](int axis, int64_t place) { return wrapped(place, o.in[0].shape[axis]); });
}

void roll(const ir::Roll& op, const Operands& o, Items rows) {
    gather(o, rows, [&](int axis, int64_t place) { return wrapped(place - op.shifts[axis], o.in[0].shape[axis]); });
}

void pad(const ir::Pad& op, const Operands& o, Items rows) {
    gather(o, rows, [&](int axis, int64_t padded_place) -> Run {
        const int64_t length = o.in[0].shape[axis];
        const int64_t place = padded_place - op.before[axis];
        if (place >= 0 && place < length) return {place, 1, length - place};
        if (op.mode == ir::PadMode::circular) return wrapped(place, length);
        const int64_t count = place < 0 ? -place : endless;
        if (op.mode == ir::PadMode::zeros) return {nowhere, 0, count};
        return {place < 0 ? -place : 2 * (length - 1) - place, -1, count};
    });
}

}  // namespace

void add_movement_kernels(KernelTable& table) {
    table.add<copy>(copy_pieces, convertible);
    table.add<concat>(output_rows, any_types);
    table.add<get_rows>(output_rows, any_types);
    table.add<set_rows>(input_rows, any_types);
    table.add<insert>(one_item, insertable);
    table.add<repeat>(output_rows, unquantized);
    table.add<roll>(output_rows, unquantized);
    table.add<pad>(output_rows, unquantized);
}

}  // namespace tenon::reference
