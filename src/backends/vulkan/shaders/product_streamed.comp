// A product with few columns, bound by memory. A workgroup walks along four rows of the weights, neighbouring threads
// reading neighbouring bytes.
#version 460
#define WORKGROUP 64
#include "product.glsl"
#include "norm.glsl"
#include "reduce.glsl"

// For each workgroup; at most 4.
layout(constant_id = 2) const uint COLUMNS = 1;

uint64_t rows[4];
uint64_t sources[COLUMNS];
vec4 sums[COLUMNS];

// Sets `sums`, and returns what each column's must be divided by. A product is linear, so the norm's factor can wait
// until the end, and costs no pass of its own.
vec4 multiply(vec4 prescales) {
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) sums[c] = vec4(0);
    vec4 squares = vec4(0);
    for (uint i = THREAD * 8; i < x.shape.x; i += WORKGROUP * 8) {
        Octet values[COLUMNS];
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) values[c] = load_octet(X_FORMAT, x, sources[c], i);
        if (present(norm_weight)) {
            const Octet factors = load_octet(X_FORMAT, norm_weight, norm_weight.address, i);
            [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
                precise Octet prescaled = values[c] * prescales[c];
                squares[c] += dot_octets(prescaled, prescaled);
                values[c] = matrixCompMult(prescaled, factors);
            }
        }
        [[unroll]] for (uint r = 0; r < 4; ++r) {
            const Octet row = load_octet(WEIGHT_FORMAT, weights, rows[r], i);
            [[unroll]] for (uint c = 0; c < COLUMNS; ++c) sums[c][r] += dot_octets(row, values[c]);
        }
    }
    if (!present(norm_weight)) return vec4(1);
    precise vec4 least = epsilon * prescales * prescales;
    return sqrt(workgroup_sum(squares) / float(x.shape.x) + least);
}

vec4 find_prescales() {
    vec4 largest = vec4(sqrt(epsilon));
    for (uint i = THREAD * 8; i < x.shape.x; i += WORKGROUP * 8) {
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
            const Octet values = load_octet(X_FORMAT, x, sources[c], i);
            const vec4 larger = max(abs(values[0]), abs(values[1]));
            largest[c] = max(largest[c], max(max(larger.x, larger.y), max(larger.z, larger.w)));
        }
    }
    largest = workgroup_max(largest);
    return vec4(prescale_for(largest.x), prescale_for(largest.y), prescale_for(largest.z), prescale_for(largest.w));
}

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

    [[unroll]] for (uint r = 0; r < 4; ++r) rows[r] = weight_row(matrix, first_row + r);
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        sources[c] = x_row(present(routing) ? choice : served_column(matrix, min(first_column + c, columns - 1)));
    }

    // A loop, so that the product is compiled once.
    vec4 spreads, prescales = vec4(1);
    [[dont_unroll]] for (uint attempt = 0;; ++attempt) {
        spreads = multiply(prescales);
        bool trusted = true;
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) trusted = trusted && is_well_conditioned(0, spreads[c]);
        if (trusted || attempt == 1) break;
        prescales = find_prescales();
    }

    float own = 0;
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        const vec4 totals = workgroup_sum(sums[c]) / spreads[c];
        if (THREAD / 4 == c) own = totals[THREAD % 4];
    }
    const uint row = first_row + THREAD % 4;
    const uint column = first_column + THREAD / 4;
    if (THREAD < 4 * COLUMNS && row < y.shape.x && column < columns) {
        finish(uvec4(row, present(routing) ? choice : served_column(matrix, column)), unused ? 0 : own);
    }
}
