// What the product kernels share. A column is a row of `x`, and is named by the row of `y` that it gives.

#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint WEIGHT_FORMAT = F32;
layout(constant_id = 1) const uint X_FORMAT = F32;

ARGUMENTS {
    Tensor weights, x, y;
    // Added to the result.
    Tensor addend;
    // The result becomes gated(gate, result).
    Tensor gate;
    // With experts: their ids for the streaming kernel, and the lists of route.comp for the tiled ones.
    Tensor routing;
    // Streaming only: `x` is first given an RMS norm and multiplied by this row.
    Tensor norm_weight;
    // How many columns a matrix of the weights serves.
    uint columns;
    uint glu_function;
    float glu_alpha, glu_limit, epsilon;
};

// Matrices are counted through axes 2 and 3.
uint64_t weight_row(uint matrix, uint row) {
    return row_address(weights, uvec3(min(row, y.shape.x - 1), matrix % weights.shape.z, matrix / weights.shape.z));
}

// Without experts, a matrix serves a run of neighbours along axis 2 and along axis 3.
uvec3 served_column(uint matrix, uint column) {
    const uvec2 run = y.shape.zw / weights.shape.zw;
    const uvec3 within = place_of(column, uvec4(y.shape.y, run, 1)).xyz;
    return within + uvec3(0, uvec2(matrix % weights.shape.z, matrix / weights.shape.z) * run);
}

uint64_t x_row(uvec3 column) {
    return row_address(x, uvec3(column.x % x.shape.y, column.yz));
}

void finish(uvec4 place, float value) {
    if (present(addend)) value += Float(repeated_address(addend, place)).value;
    if (present(gate)) value = gated(glu_function, glu_alpha, glu_limit, Float(address_of(gate, place)).value, value);
    Float(address_of(y, place)).value = value;
}
