// Matrix products. As on the CPU, activations that meet quantised weights are rounded to 8 bits in blocks of 32 with
// an F32 scale. The vector unit sums the integers of each group, and the scalar unit applies the scales.

#include "backends/hexagon/dsp/kernels.h"
#include "backends/hexagon/dsp/unpack.h"

namespace tenon::hexagon::dsp {
namespace {

constexpr uint32_t band_rows = 16;
constexpr uint32_t activation_block = 32;

/// The workspace has one of these for each piece of the activations.
struct QuantizedPiece {
    Bytes codes[piece_size / vector_bytes];
    float scales[piece_size / activation_block];
};

/// Goes through a band of the weights a piece at a time. `prepare(piece)` reads one, and returns a function that gives
/// its dot product with the same piece of a row of the activations, so that the reading serves every row.
template <class Prepare>
void multiply_band(const Call& call, uint32_t item, Prepare prepare) {
    const View& weights = *call.in[0];
    const View& x = *call.in[1];
    const uint32_t bands = parts_of(weights.shape[1], band_rows);
    const uint32_t first_row = item % bands * band_rows;
    const uint32_t i2 = item / bands % x.shape[2];
    const uint32_t i3 = item / bands / x.shape[2];
    Piece piece{{first_row, i2 / (x.shape[2] / weights.shape[2]), i3 / (x.shape[3] / weights.shape[3])}, 0, 0};

    for (; piece.row.i1 < min(first_row + band_rows, weights.shape[1]); ++piece.row.i1) {
        for (piece.first = 0; piece.first < x.shape[0]; piece.first += piece_size) {
            piece.count = min(piece_size, x.shape[0] - piece.first);
            const auto dot = prepare(piece);
            for (RowIndex column{0, i2, i3}; column.i1 < x.shape[1]; ++column.i1) {
                float& result = call.out->row(column)[piece.row.i1];
                result = dot(column) + (piece.first == 0 ? 0 : result);
            }
        }
    }
}

/// The integer products of `span` elements from `first` on, summed into 32 lanes. Weights are unpacked anew for each
/// row of the activations, which keeps everything in registers. Lanes past the piece's `count` mean nothing.
template <uint32_t span, class Block>
[[gnu::always_inline]] inline Words lane_sums(const Block* blocks, const Bytes* codes, uint32_t first, uint32_t count) {
    if (first >= count) return Words{};
    if constexpr (span == unpacked_elements) {
        const Unpacked weights = BlockFormat<Block>::unpack(blocks + first / Block::elements);
        const Bytes* const x = codes + first / vector_bytes;
        return add_neighbours(dot_fours(weights.first, x[0]), dot_fours(weights.second, x[1]));
    } else {
        return add_neighbours(lane_sums<span / 2>(blocks, codes, first, count),
                              lane_sums<span / 2>(blocks, codes, first + span / 2, count));
    }
}

template <class Block>
float dot_piece(const Block* blocks, const float* scales, const QuantizedPiece& x, uint32_t count) {
    constexpr uint32_t group = BlockFormat<Block>::group;
    // With this many elements, each lane is a group.
    constexpr uint32_t span = 32 * group;
    Words sums[piece_size / span];
    for (uint32_t i = 0; i < piece_size / span; ++i) sums[i] = lane_sums<span>(blocks, x.codes, i * span, count);
    const auto* group_sums = reinterpret_cast<const int32_t*>(sums);
    float total = 0;
    for (uint32_t i = 0; i < count / group; ++i) {
        total = fma(static_cast<float>(group_sums[i]), scales[i] * x.scales[i * group / activation_block], total);
    }
    return total;
}

template <class Block>
void multiply_blocks(const Call& call, const QuantizedPiece* activations, uint32_t item, const Block* /*type*/) {
    using Format = BlockFormat<Block>;
    const View& x = *call.in[1];
    const uint32_t pieces_in_row = parts_of(x.shape[0], piece_size);
    float scales[piece_size / Format::group];
    multiply_band(call, item, [&](const Piece& piece) {
        const auto* row = reinterpret_cast<const Block*>(call.in[0]->address(piece.row));
        const Block* const blocks = row + piece.first / Block::elements;
        for (uint32_t i = 0; i < piece.count / Format::group; ++i) scales[i] = Format::scale(blocks, i);
        return [&, blocks](RowIndex column) {
            const uint32_t number = (column.i3 * x.shape[2] + column.i2) * x.shape[1] + column.i1;
            return dot_piece(blocks, scales, activations[number * pieces_in_row + piece.first / piece_size],
                             piece.count);
        };
    });
}

}  // namespace

uint32_t product_bands(const Call& call) {
    return parts_of(call.out->shape[0], band_rows) * call.out->shape[2] * call.out->shape[3];
}

uint64_t quantized_activation_bytes(const View& activations) {
    return uint64_t{activations.pieces()} * sizeof(QuantizedPiece);
}

bool quantize_activations(const Call& call, const Run& run, uint32_t item) {
    const Piece piece = call.in[1]->piece(item);
    QuantizedPiece& quantized = reinterpret_cast<QuantizedPiece*>(run.workspace)[item];
    auto* codes = reinterpret_cast<int8_t*>(quantized.codes);
    for (uint32_t block = 0; block < piece.count / activation_block; ++block) {
        const Floats x = call.in[1]->floats(piece).from(block * activation_block);
        // Compared as integers, a NaN is the largest, and so reaches the result.
        uint32_t largest = 0;
        for (uint32_t i = 0; i < activation_block; ++i) {
            largest = max(largest, __builtin_bit_cast(uint32_t, __builtin_fabsf(x[i])));
        }
        const float scale = __builtin_bit_cast(float, largest) / 127;
        const float inverse = scale > 0x1p-126F ? 1 / scale : 0;
        for (uint32_t i = 0; i < activation_block; ++i) *codes++ = static_cast<int8_t>(nearest(x[i] * inverse));
        quantized.scales[block] = scale;
    }
    return true;
}

bool quantized_product(const Call& call, const Run& run, uint32_t item) {
    const auto* activations = reinterpret_cast<const QuantizedPiece*>(run.workspace);
    with_blocks(call.in[0]->element, nullptr,
                [&](const auto* type) { multiply_blocks(call, activations, item, type); });
    return true;
}

bool float_product(const Call& call, const Run& /*run*/, uint32_t item) {
    float weights[piece_size];
    multiply_band(call, item, [&](const Piece& piece) {
        call.in[0]->load(piece, weights);
        return [&](RowIndex column) {
            const Floats x = call.in[1]->row(column).from(piece.first);
            float total = 0;
            for (uint32_t i = 0; i < piece.count; ++i) total = fma(weights[i], x[i], total);
            return total;
        };
    });
    return true;
}

}  // namespace tenon::hexagon::dsp
