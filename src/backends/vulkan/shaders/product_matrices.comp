// A product with many columns on cooperative matrices, in F16 with F32 sums. `x` is the bytes that narrow.comp wrote.
// A workgroup computes 128 by 64 results, and each of its subgroups a strip of those rows.
#version 460
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define WORKGROUP_ID 2
#define TILE_ROWS 128
#include "tiles.glsl"
#include "narrow.glsl"

layout(constant_id = 3) const uint SUBGROUPS = 8;
// The device multiplies M by K elements with K by N.
layout(constant_id = 4) const uint M = 16;
layout(constant_id = 5) const uint N = 16;
layout(constant_id = 6) const uint K = 16;
layout(constant_id = 7) const uint PARTS = 1;

#define Left coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint STRIP = TILE_ROWS / SUBGROUPS;
const uint DOWN = STRIP / M, ACROSS = TILE_COLUMNS / N;
// In octets. A spare one spreads the lines over the banks.
const uint LINE = SLICE / 8 + 1;

shared uvec4 weight_slice[TILE_ROWS * LINE];
shared uvec4 x_slice[PARTS * TILE_COLUMNS * LINE];
shared uint64_t sources[TILE_COLUMNS];
// N columns of them at a time.
shared float results[N * TILE_ROWS];
shared uint exceeds_halves;

uvec4 load_weights(uint64_t row, uint first) {
    if (first >= weights.shape.x) return uvec4(0);
    if (WEIGHT_FORMAT == F16) return Words4(row + first * 2).value;
    const Octet values = load_octet(WEIGHT_FORMAT, weights, row, first);
    const vec4 larger = max(abs(values[0]), abs(values[1]));
    if (WEIGHT_FORMAT < LOOSE && any(greaterThan(larger, vec4(65504)))) atomicOr(exceeds_halves, 1);
    return uvec4(packHalf2x16(values[0].xy), packHalf2x16(values[0].zw), packHalf2x16(values[1].xy),
                 packHalf2x16(values[1].zw));
}

// For weights beyond F16's range, which a quantised type can hold though no trained model has them.
float multiply_slowly(uint64_t row, uint64_t source) {
    float sum = 0;
    [[dont_unroll]] for (uint i = 0; i < weights.shape.x; i += 8) {
        sum += dot_octets(load_octet(WEIGHT_FORMAT, weights, row, i),
                          widen_halves(Words4(narrow_octet(source, i, PARTS, 0)).value));
    }
    return sum;
}

void load_slices(uint matrix, uint first_row, uint start) {
    for (uint i = THREAD; i < TILE_ROWS * 4; i += WORKGROUP) {
        weight_slice[i / 4 * LINE + i % 4] = load_weights(weight_row(matrix, first_row + i / 4), start + i % 4 * 8);
    }
    for (uint i = THREAD; i < PARTS * TILE_COLUMNS * 4; i += WORKGROUP) {
        const uint line = i / 4;
        x_slice[line * LINE + i % 4] =
            Words4(narrow_octet(sources[line % TILE_COLUMNS], start + i % 4 * 8, PARTS, line / TILE_COLUMNS)).value;
    }
}

void finish_columns(uint matrix, uint first_row, uint first_column, uint column_count, uint within) {
    [[dont_unroll]] for (uint i = THREAD; i < N * TILE_ROWS; i += WORKGROUP) {
        const uint row = first_row + i % TILE_ROWS, column = first_column + within + i / TILE_ROWS;
        if (row >= y.shape.x || column >= column_count) continue;
        const uint64_t source = sources[column - first_column];
        precise float sum = exceeds_halves != 0 ? multiply_slowly(weight_row(matrix, row), source) : results[i];
        sum = sum / NARROW_PEAK * Float(source).value;
        finish(uvec4(row, column_of(matrix, column)), is_unused(matrix, column) ? 0 : sum);
    }
}

void compute_tile(uint matrix, uint first_row, uint first_column, uint column_count) {
    barrier();
    for (uint i = THREAD; i < TILE_COLUMNS; i += WORKGROUP) {
        sources[i] = x_row(column_of(matrix, min(first_column + i, column_count - 1)));
    }
    if (THREAD == 0) exceeds_halves = 0;

    Sums sums[ACROSS * DOWN];
    [[unroll]] for (uint i = 0; i < ACROSS * DOWN; ++i) sums[i] = Sums(0.0);
    const uint strip = gl_SubgroupID * STRIP;
    for (uint start = 0; start < weights.shape.x; start += SLICE) {
        barrier();
        load_slices(matrix, first_row, start);
        barrier();
        [[dont_unroll]] for (uint turn = 0; turn < PARTS * SLICE / K; ++turn) {
            const uint octet = turn / PARTS * (K / 8), part = turn % PARTS;
            Left rows[DOWN];
            [[unroll]] for (uint r = 0; r < DOWN; ++r) {
                coopMatLoad(rows[r], weight_slice, (strip + r * M) * LINE + octet, LINE,
                            gl_CooperativeMatrixLayoutRowMajor);
            }
            [[unroll]] for (uint c = 0; c < ACROSS; ++c) {
                Right some_columns;
                coopMatLoad(some_columns, x_slice, (part * TILE_COLUMNS + c * N) * LINE + octet, LINE,
                            gl_CooperativeMatrixLayoutColumnMajor);
                [[unroll]] for (uint r = 0; r < DOWN; ++r) {
                    sums[c * DOWN + r] = coopMatMulAdd(rows[r], some_columns, sums[c * DOWN + r]);
                }
            }
        }
    }

    [[dont_unroll]] for (uint within = 0; within < TILE_COLUMNS; within += N) {
        barrier();
        [[unroll]] for (uint r = 0; r < DOWN; ++r) {
            coopMatStore(sums[r], results, strip + r * M, TILE_ROWS, gl_CooperativeMatrixLayoutColumnMajor);
        }
        // Shifting instead of indexing keeps the sums in registers.
        [[unroll]] for (uint i = DOWN; i < ACROSS * DOWN; ++i) sums[i - DOWN] = sums[i];
        barrier();
        finish_columns(matrix, first_row, first_column, column_count, within);
    }
}
