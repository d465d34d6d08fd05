// A product with many columns, bound by the multipliers. A workgroup computes 64 by 64 results, 4 by 4 in each thread,
// from slices of 32 elements that are unpacked once into shared memory.
#version 460
#define WORKGROUP 256
#define TILE_ROWS 64
#include "tiles.glsl"

// One spare vector in each line spreads the lines over the banks.
const uint LINE = SLICE / 4 + 1;

shared vec4 weight_slice[TILE_ROWS * LINE];
shared vec4 x_slice[TILE_COLUMNS * LINE];

void compute_tile(uint matrix, uint first_row, uint first_column, uint column_count) {
    // Each thread unpacks one octet of each slice.
    const uint line = THREAD / 4, octet = THREAD % 4;
    const uint64_t row = weight_row(matrix, first_row + line);
    const uint64_t source = x_row(column_of(matrix, min(first_column + line, column_count - 1)));
    const uvec2 corner = own_corner();

    mat4 sums = mat4(0);
    for (uint start = 0; start < x.shape.x; start += SLICE) {
        Octet from_weights = Octet(0), from_x = Octet(0);
        if (start + octet * 8 < x.shape.x) {
            from_weights = load_octet(WEIGHT_FORMAT, weights, row, start + octet * 8);
            from_x = load_octet(X_FORMAT, x, source, start + octet * 8);
        }
        barrier();
        [[unroll]] for (uint i = 0; i < 2; ++i) {
            weight_slice[line * LINE + octet * 2 + i] = from_weights[i];
            x_slice[line * LINE + octet * 2 + i] = from_x[i];
        }
        barrier();
        [[dont_unroll]] for (uint i = 0; i < SLICE / 4; ++i) {
            mat4 rows;
            [[unroll]] for (uint r = 0; r < 4; ++r) rows[r] = weight_slice[(corner.x + 16 * r) * LINE + i];
            [[unroll]] for (uint c = 0; c < 4; ++c) sums[c] += x_slice[(corner.y + 16 * c) * LINE + i] * rows;
        }
    }
    finish_square(matrix, first_row, first_column, column_count, sums);
}
