// What the kernels for many columns share. Each defines TILE_ROWS first, and then `compute_tile`.

#include "product.glsl"

// A tile is multiplied a slice of its rows and columns at a time.
const uint TILE_COLUMNS = 64, SLICE = 32;

uint list_entry(uint matrix, uint column) {
    return Word(address_of(routing, uvec4(1 + column, matrix, 0, 0))).value;
}

uvec3 column_of(uint matrix, uint column) {
    if (!present(routing)) return served_column(matrix, column);
    const uint choice = list_entry(matrix, column) & 0x7fffffffu;
    return uvec3(choice % y.shape.y, choice / y.shape.y, 0);
}

bool is_unused(uint matrix, uint column) {
    return present(routing) && list_entry(matrix, column) >> 31 != 0;
}

// Where 256 threads have 4 by 4 results each: the first row and column of this one's. They are 16 apart both ways, so
// that neighbours read neighbouring lines and write neighbouring floats.
uvec2 own_corner() {
    return uvec2(THREAD % 16, THREAD / 16);
}

void finish_square(uint matrix, uint first_row, uint first_column, uint column_count, mat4 sums) {
    const uvec2 corner = uvec2(first_row, first_column) + own_corner();
    [[dont_unroll]] for (uint c = 0; c < 4 && corner.y + 16 * c < column_count; ++c) {
        const uvec3 column = column_of(matrix, corner.y + 16 * c);
        // Shifting instead of indexing keeps the sums in registers.
        vec4 results = sums[0];
        sums = mat4(sums[1], sums[2], sums[3], results);
        if (is_unused(matrix, corner.y + 16 * c)) results = vec4(0);
        [[dont_unroll]] for (uint r = 0; r < 4 && corner.x + 16 * r < y.shape.x; ++r) {
            finish(uvec4(corner.x + 16 * r, column), results.x);
            results = results.yzwx;
        }
    }
}

void compute_tile(uint matrix, uint first_row, uint first_column, uint column_count);

void main() {
    if (workgroup_index() >= workgroups) return;
    const uint column_tiles = divide_up(columns, TILE_COLUMNS);
    const uvec4 share = place_of(workgroup_index(), uvec4(column_tiles, divide_up(y.shape.x, TILE_ROWS), ~0u, 1));
    // For experts, `columns` is only an estimate.
    const uint count = present(routing) ? Word(row_address(routing, uvec3(share.z, 0, 0))).value : columns;
    for (uint first = share.x * TILE_COLUMNS; first < count; first += column_tiles * TILE_COLUMNS) {
        compute_tile(share.z, share.y * TILE_ROWS, first, count);
    }
}
