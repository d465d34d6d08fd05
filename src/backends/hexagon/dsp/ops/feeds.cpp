// Ops without inputs. With these a run needs nothing from the host but a token and its position.

#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {
namespace {

template <class Value>
bool generate(const View& out, uint32_t item, Value value_at) {
    const Piece piece = out.piece(item);
    float values[piece_size];
    for (uint32_t i = 0; i < piece.count; ++i) values[i] = value_at(piece.first + i);
    out.store(piece, values);
    return true;
}

}  // namespace

bool fill(const Call& call, const Run& /*run*/, uint32_t item) {
    return generate(*call.out, item, [&](uint32_t) { return call.parameters.value; });
}

bool restart(const Call& call, const Run& /*run*/, uint32_t item) {
    return generate(*call.out, item, [](uint32_t) { return 0.F; });
}

bool mask(const Call& call, const Run& run, uint32_t item) {
    return generate(*call.out, item, [&](uint32_t cell) {
        return cell <= run.position && run.position - cell < call.parameters.window ? 0 : -infinity;
    });
}

bool indices(const Call& call, const Run& run, uint32_t item) {
    const auto [source, stride] = call.parameters.indices;
    const uint32_t start = source == wire::Source::token ? run.token : source == wire::Source::zero ? 0 : run.position;
    const Piece piece = call.out->piece(item);
    for (uint32_t i = piece.first; i < piece.first + piece.count; ++i) {
        if (call.out->element == wire::Element::i64) {
            call.out->row<uint64_t>()[i] = start + i * stride;
        } else {
            call.out->row<uint32_t>()[i] = start + i * stride;
        }
    }
    return true;
}

}  // namespace tenon::hexagon::dsp
