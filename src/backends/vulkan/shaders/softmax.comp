// A workgroup for each row.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "functions.glsl"
#include "reduce.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint TYPE = F32;
layout(constant_id = 1) const uint MASK_TYPE = F32;

ARGUMENTS {
    Tensor x, mask, sinks, y;
    float scale, max_bias;
};

uint64_t x_row, mask_row;
float slope;

float logit(uint i) {
    float value = load(TYPE, x_row + i * x.strides.x) * scale;
    if (present(mask)) value += slope * load(MASK_TYPE, mask_row + i * mask.strides.x);
    return value;
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec3 row = row_place(workgroup_index(), y);
    x_row = row_address(x, row);
    mask_row = repeated_address(mask, uvec4(0, row));
    slope = alibi_slope(max_bias, row.y, y.shape.z);
    const float sink = present(sinks) ? Float(sinks.address + row.y * sinks.strides.x).value : -INFINITY;

    float largest = sink;
    for (uint i = THREAD; i < y.shape.x; i += WORKGROUP) largest = max(largest, logit(i));
    largest = workgroup_max(largest);
    if (isinf(largest) && largest < 0) largest = 0;

    float total = 0;
    for (uint i = THREAD; i < y.shape.x; i += WORKGROUP) total += exp(logit(i) - largest);
    total = workgroup_sum(total) + exp(sink - largest);
    const float factor = total == 0 ? 0 : 1 / total;
    for (uint i = THREAD; i < y.shape.x; i += WORKGROUP) {
        store(TYPE, address_of(y, uvec4(i, row)), exp(logit(i) - largest) * factor);
    }
}
