// product_tiled.comp for quantised weights, with integer dot products. `x` is the bytes that round.comp wrote.
#version 460
#extension GL_EXT_spirv_intrinsics : require
#define WORKGROUP 256
#define TILE_ROWS 64
#include "tiles.glsl"

// OpSDot, by its numbers, since older compilers have no name for it. Packing 0 is four bytes to a word.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);

// A line has 32 levels, and then: for weights, the scale and the offset of each half; for `x`, as in round.comp.
const uint LINE = 6;
const bool BY_HALVES = WEIGHT_FORMAT == Q2_K || WEIGHT_FORMAT == Q3_K || WEIGHT_FORMAT == Q6_K;
const bool HAS_OFFSETS = WEIGHT_FORMAT == Q4_1 || WEIGHT_FORMAT == Q5_1 || WEIGHT_FORMAT == Q2_K ||
                         WEIGHT_FORMAT == Q4_K || WEIGHT_FORMAT == Q5_K;

shared uvec2 weight_slice[TILE_ROWS * LINE];
shared uvec2 x_slice[TILE_COLUMNS * LINE];

int dot_bytes(uvec2 a, uvec2 b) {
    return signed_dot(a.x, b.x, 0) + signed_dot(a.y, b.y, 0);
}

float multiply(uvec2 row[LINE], uvec2 column[LINE]) {
    const int first = dot_bytes(row[0], column[0]) + dot_bytes(row[1], column[1]);
    const int second = dot_bytes(row[2], column[2]) + dot_bytes(row[3], column[3]);
    const vec4 lines = uintBitsToFloat(uvec4(row[4], row[5]));
    const vec4 measures = uintBitsToFloat(uvec4(column[4], column[5]));
    const float levels = BY_HALVES ? dot(lines.xz, vec2(first, second)) : lines.x * float(first + second);
    return HAS_OFFSETS ? levels * measures.x + dot(lines.yw, measures.yz) : levels * measures.x;
}

void compute_tile(uint matrix, uint first_row, uint first_column, uint column_count) {
    // Each thread brings one octet of each slice, and two in four the numbers that follow.
    const uint line = THREAD / 4, octet = THREAD % 4;
    const uint64_t row = weight_row(matrix, first_row + line);
    const uint64_t source = x_row(column_of(matrix, min(first_column + line, column_count - 1)));
    const uvec2 corner = own_corner();

    mat4 sums = mat4(0);
    for (uint start = 0; start < weights.shape.x; start += SLICE) {
        const Codes codes = load_codes(WEIGHT_FORMAT, weights, row, start + octet * 8);
        const uint64_t block = source + start / SLICE * 48;
        const uvec2 from_x = Words2(block + octet * 8).value;
        const uvec2 measures = Words2(block + (32 + octet / 2 * 8)).value;
        barrier();
        weight_slice[line * LINE + octet] = to_levels(WEIGHT_FORMAT, codes);
        x_slice[line * LINE + octet] = from_x;
        if (octet % 2 == 0) {
            weight_slice[line * LINE + 4 + octet / 2] = floatBitsToUint(vec2(codes.scale, codes.offset));
            x_slice[line * LINE + 4 + octet / 2] = measures;
        }
        barrier();

        uvec2 rows[4][LINE];
        [[unroll]] for (uint i = 0; i < 4 * LINE; ++i) {
            rows[i / LINE][i % LINE] = weight_slice[(corner.x + i / LINE * 16) * LINE + i % LINE];
        }
        [[unroll]] for (uint c = 0; c < 4; ++c) {
            uvec2 column[LINE];
            [[unroll]] for (uint i = 0; i < LINE; ++i) column[i] = x_slice[(corner.y + 16 * c) * LINE + i];
            [[unroll]] for (uint r = 0; r < 4; ++r) sums[c][r] += multiply(rows[r], column);
        }
    }
    finish_square(matrix, first_row, first_column, column_count, sums);
}
