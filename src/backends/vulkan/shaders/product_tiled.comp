// A product with many columns, bound by the multipliers. A workgroup computes 64 by 64 results, 4 by 4 in each thread,
// from slices of 32 elements that are unpacked once into shared memory.
#version 460
#define WORKGROUP 256
#include "product.glsl"

const uint TILE = 64, SLICE = 32;
// One spare vector in each line spreads the lines over the banks.
const uint LINE = SLICE / 4 + 1;

shared vec4 weight_slice[TILE * LINE];
shared vec4 x_slice[TILE * LINE];

uint list_entry(uint matrix, uint column) {
    return Word(address_of(routing, uvec4(1 + column, matrix, 0, 0))).value;
}

uvec3 column_of(uint matrix, uint column) {
    if (!present(routing)) return served_column(matrix, column);
    const uint choice = list_entry(matrix, column) & 0x7fffffffu;
    return uvec3(choice % y.shape.y, choice / y.shape.y, 0);
}

void compute_tile(uint matrix, uint first_row, uint first_column, uint column_count) {
    // Each thread unpacks one octet of each slice.
    const uint line = THREAD / 4, octet = THREAD % 4;
    const uint64_t row = weight_row(matrix, first_row + line);
    const uint64_t source = x_row(column_of(matrix, min(first_column + line, column_count - 1)));
    // Its results are 16 apart both ways, so that neighbours read neighbouring lines and write neighbouring floats.
    const uvec2 corner = uvec2(THREAD % 16, THREAD / 16);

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

    [[dont_unroll]] for (uint c = 0; c < 4 && first_column + corner.y + 16 * c < column_count; ++c) {
        const uvec3 column = column_of(matrix, first_column + corner.y + 16 * c);
        // Shifting instead of indexing keeps the sums in registers.
        vec4 results = sums[0];
        sums = mat4(sums[1], sums[2], sums[3], results);
        if (present(routing) && list_entry(matrix, first_column + corner.y + 16 * c) >> 31 != 0) results = vec4(0);
        [[dont_unroll]] for (uint r = 0; r < 4 && first_row + corner.x + 16 * r < y.shape.x; ++r) {
            finish(uvec4(first_row + corner.x + 16 * r, column), results.x);
            results = results.yzwx;
        }
    }
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uint column_tiles = divide_up(columns, TILE);
    const uvec4 share = place_of(workgroup_index(), uvec4(column_tiles, divide_up(y.shape.x, TILE), ~0u, 1));
    // For experts, `columns` is only an estimate.
    const uint count = present(routing) ? Word(row_address(routing, uvec3(share.z, 0, 0))).value : columns;
    for (uint first = share.x * TILE; first < count; first += column_tiles * TILE) {
        compute_tile(share.z, share.y * TILE, first, count);
    }
}
