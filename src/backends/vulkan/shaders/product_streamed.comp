// A product with few columns, bound by memory. A workgroup walks along four rows of the weights, neighbouring threads
// reading neighbouring bytes.
#version 460
#define WORKGROUP 64
#include "product.glsl"
#include "reduce.glsl"

// For each workgroup; at most 4.
layout(constant_id = 2) const uint COLUMNS = 1;

void main() {
    if (workgroup_index() >= workgroups) return;
    // Workgroups that share rows are neighbours, so that all but one find them in the cache.
    const uvec4 share =
        place_of(workgroup_index(), uvec4(divide_up(columns, COLUMNS), divide_up(y.shape.x, 4), ~0u, 1));
    const uint first_column = share.x * COLUMNS;
    const uint first_row = share.y * 4;

    uint matrix = share.z;
    const uvec3 choice = uvec3(share.z % y.shape.y, share.z / y.shape.y, 0);
    bool unused = false;
    if (present(routing) && !read_expert(address_of(routing, uvec4(choice, 0)), weights.shape.z, matrix, unused)) return;

    uint64_t rows[4];
    [[unroll]] for (uint r = 0; r < 4; ++r) rows[r] = weight_row(matrix, first_row + r);
    uint64_t sources[COLUMNS];
    vec4 sums[COLUMNS];
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        sources[c] = x_row(present(routing) ? choice : served_column(matrix, min(first_column + c, columns - 1)));
        sums[c] = vec4(0);
    }

    // A product is linear, so the norm's factor can wait until the end, and costs no pass of its own.
    vec4 squares = vec4(0);
    for (uint i = THREAD * 8; i < x.shape.x; i += WORKGROUP * 8) {
        Octet values[COLUMNS];
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) values[c] = load_octet(X_FORMAT, x, sources[c], i);
        if (present(norm_weight)) {
            const Octet factors = load_octet(X_FORMAT, norm_weight, norm_weight.address, i);
            [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
                squares[c] += dot_octets(values[c], values[c]);
                values[c] = matrixCompMult(values[c], factors);
            }
        }
        [[unroll]] for (uint r = 0; r < 4; ++r) {
            const Octet row = load_octet(WEIGHT_FORMAT, weights, rows[r], i);
            [[unroll]] for (uint c = 0; c < COLUMNS; ++c) sums[c][r] += dot_octets(row, values[c]);
        }
    }
    vec4 norm_factors = vec4(1);
    if (present(norm_weight)) norm_factors = inversesqrt(workgroup_sum(squares) / float(x.shape.x) + epsilon);

    float own = 0;
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        const vec4 totals = workgroup_sum(sums[c]) * norm_factors[c];
        if (THREAD / 4 == c) own = totals[THREAD % 4];
    }
    const uint row = first_row + THREAD % 4;
    const uint column = first_column + THREAD / 4;
    if (THREAD < 4 * COLUMNS && row < y.shape.x && column < columns) {
        finish(uvec4(row, present(routing) ? choice : served_column(matrix, column)), unused ? 0 : own);
    }
}
