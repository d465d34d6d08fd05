#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {
namespace {

/// Calls `visit(piece, elements before it)` for the pieces of rows that hold `count` elements from `first` on.
template <class Visit>
void for_elements(const View& view, uint32_t first, uint32_t count, Visit visit) {
    Piece piece{view.row_index(first / view.shape[0]), first % view.shape[0], 0};
    for (uint32_t done = 0; done < count; done += piece.count) {
        piece.count = min(count - done, view.shape[0] - piece.first);
        visit(piece, done);
        piece.first = 0;
        RowIndex& row = piece.row;
        if (++row.i1 < view.shape[1]) continue;
        row = row.i2 + 1 < view.shape[2] ? RowIndex{0, row.i2 + 1, row.i3} : RowIndex{0, 0, row.i3 + 1};
    }
}

void move(const View& from, const Piece& source, const View& to, const Piece& target) {
    float staged[piece_size];
    from.load(source, staged);
    to.store(target, staged);
}

/// The same piece of the row of `table` that `indices` gives for it. False if there is no such row.
bool redirect(Piece& piece, const View& indices, const View& table) {
    const uint64_t chosen = indices.index(indices.repeated({piece.row.i2, piece.row.i3}), piece.row.i1);
    piece.row.i1 = static_cast<uint32_t>(chosen);
    return chosen < table.shape[1];
}

}  // namespace

bool copy(const Call& call, const Run& /*run*/, uint32_t item) {
    const View& from = *call.in[0];
    const View& to = *call.out;
    const uint32_t first = item * piece_size;
    const uint32_t count = min(piece_size, to.elements() - first);
    float staged[piece_size];
    for_elements(from, first, count, [&](const Piece& piece, uint32_t done) { from.load(piece, staged + done); });
    for_elements(to, first, count, [&](const Piece& piece, uint32_t done) { to.store(piece, staged + done); });
    return true;
}

bool get_rows(const Call& call, const Run& /*run*/, uint32_t item) {
    const Piece target = call.out->piece(item);
    Piece source = target;
    if (!redirect(source, *call.in[1], *call.in[0])) return false;
    move(*call.in[0], source, *call.out, target);
    return true;
}

bool set_rows(const Call& call, const Run& /*run*/, uint32_t item) {
    const Piece source = call.in[0]->piece(item);
    Piece target = source;
    if (!redirect(target, *call.in[1], *call.out)) return false;
    move(*call.in[0], source, *call.out, target);
    return true;
}

}  // namespace tenon::hexagon::dsp
