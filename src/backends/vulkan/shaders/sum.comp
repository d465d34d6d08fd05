// Sums and means of rows, in pairs of floats, since terms may cancel. A workgroup for each row.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint X_TYPE = F32;
layout(constant_id = 1) const uint Y_TYPE = F32;

ARGUMENTS {
    Tensor x, y;
    float divisor;
};

shared vec2 sums[WORKGROUP];

// Each is a rounded sum and the error of that rounding (Knuth's two-sum).
vec2 add(vec2 a, vec2 b) {
    precise float sum = a.x + b.x;
    precise float taken = sum - a.x;
    precise float error = (a.x - (sum - taken)) + (b.x - taken) + (a.y + b.y);
    return vec2(sum, error);
}

float sum_of_row(uint64_t source, float factor) {
    vec2 sum = vec2(0);
    for (uint i = THREAD; i < x.shape.x; i += WORKGROUP) {
        sum = add(sum, vec2(load(X_TYPE, source + i * x.strides.x) * factor, 0));
    }
    barrier();
    sums[THREAD] = sum;
    for (uint distance = 1; distance < min(x.shape.x, WORKGROUP); distance *= 2) {
        barrier();
        if (THREAD % (2 * distance) == 0) sums[THREAD] = add(sums[THREAD], sums[THREAD + distance]);
    }
    barrier();
    return isinf(sums[0].x) ? sums[0].x : sums[0].x + sums[0].y;
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec3 row = row_place(workgroup_index(), y);
    precise float result = sum_of_row(row_address(x, row), 1) / divisor;
    // A sum may overflow on its way to a result that does not.
    if (isinf(result) || isnan(result)) result = sum_of_row(row_address(x, row), exp2(-32.0)) / divisor * exp2(32.0);
    if (THREAD == 0) store(Y_TYPE, row_address(y, row), result);
}
