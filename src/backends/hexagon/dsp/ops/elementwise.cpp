#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {
namespace {

/// Sets each element of the piece to `combine(its index in the piece, the element of tile that lies there)`.
template <class Combine>
void with_tile(const View& out, const Piece& piece, const View& tile, Combine combine) {
    const Floats y = out.floats(piece);
    const Floats row = tile.row(tile.repeated(piece.row));
    uint32_t at = piece.first % tile.shape[0];
    for (uint32_t i = 0; i < piece.count; ++i) {
        y[i] = combine(i, row[at]);
        if (++at == tile.shape[0]) at = 0;
    }
}

template <class Combine>
bool broadcast(const Call& call, uint32_t item, Combine combine) {
    const Piece piece = call.out->piece(item);
    const Floats a = call.in[0]->floats(piece);
    with_tile(*call.out, piece, *call.in[1], [&](uint32_t i, float b) { return combine(a[i], b); });
    return true;
}

float apply(wire::Function function, float x) {
    using wire::Function;
    switch (function) {
        case Function::negate: return -x;
        case Function::square: return x * x;
        case Function::sqrt: return sqrt(x);
        case Function::exp: return exp(x);
        case Function::tanh: return tanh(x);
        case Function::sigmoid: return sigmoid(x);
        case Function::softplus: return softplus(x);
        case Function::relu: return x > 0 ? x : 0;
        // The factor is twice the root of 2 / pi.
        case Function::gelu: return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
        default: return x * sigmoid(x);
    }
}

template <class Map>
bool map(const Call& call, const Piece& piece, Map each) {
    const Floats x = call.in[0]->floats(piece);
    const Floats y = call.out->floats(piece);
    for (uint32_t i = 0; i < piece.count; ++i) y[i] = each(x[i], i);
    return true;
}

}  // namespace

bool add(const Call& call, const Run& /*run*/, uint32_t item) {
    return broadcast(call, item, [](float a, float b) { return a + b; });
}

bool sub(const Call& call, const Run& /*run*/, uint32_t item) {
    return broadcast(call, item, [](float a, float b) { return a - b; });
}

bool mul(const Call& call, const Run& /*run*/, uint32_t item) {
    return broadcast(call, item, [](float a, float b) { return a * b; });
}

bool div(const Call& call, const Run& /*run*/, uint32_t item) {
    return broadcast(call, item, [](float a, float b) { return a / b; });
}

bool repeat(const Call& call, const Run& /*run*/, uint32_t item) {
    with_tile(*call.out, call.out->piece(item), *call.in[0], [](uint32_t, float x) { return x; });
    return true;
}

bool scale(const Call& call, const Run& /*run*/, uint32_t item) {
    const wire::Affine affine = call.parameters.affine;
    return map(call, call.out->piece(item), [&](float x, uint32_t) { return x * affine.scale + affine.bias; });
}

bool unary(const Call& call, const Run& /*run*/, uint32_t item) {
    return map(call, call.out->piece(item), [&](float x, uint32_t) { return apply(call.parameters.function, x); });
}

bool gated(const Call& call, const Run& /*run*/, uint32_t item) {
    const Piece piece = call.out->piece(item);
    const Floats values = call.in[1]->floats(piece);
    return map(call, piece, [&](float x, uint32_t i) { return apply(call.parameters.function, x) * values[i]; });
}

}  // namespace tenon::hexagon::dsp
