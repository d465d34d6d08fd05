// Norms, perhaps scaled and shifted, and sums of rows. A workgroup for each row.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "reduce.glsl"
#include "types.glsl"

const uint NORM = 0, RMS_NORM = 1, L2_NORM = 2, SUM = 3, MEAN = 4;

layout(constant_id = 0) const uint OPERATION = NORM;
layout(constant_id = 1) const uint X_TYPE = F32;
layout(constant_id = 2) const uint WEIGHT_TYPE = F32;
layout(constant_id = 3) const uint BIAS_TYPE = F32;
layout(constant_id = 4) const uint Y_TYPE = F32;

ARGUMENTS {
    Tensor x, weight, bias, y;
    float epsilon;
};

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec3 row = row_place(workgroup_index(), y);
    const uint64_t source = row_address(x, row);
    const uint count = x.shape.x;

    float mean = 0;
    if (OPERATION == NORM || OPERATION >= SUM) {
        float sum = 0;
        for (uint i = THREAD; i < count; i += WORKGROUP) sum += load(X_TYPE, source + i * x.strides.x);
        sum = workgroup_sum(sum);
        mean = sum / float(count);
        if (OPERATION >= SUM) {
            if (THREAD == 0) store(Y_TYPE, row_address(y, row), OPERATION == SUM ? sum : mean);
            return;
        }
    }
    float squares = 0;
    for (uint i = THREAD; i < count; i += WORKGROUP) {
        const float deviation = load(X_TYPE, source + i * x.strides.x) - mean;
        squares += deviation * deviation;
    }
    squares = workgroup_sum(squares);
    const float spread = OPERATION == L2_NORM ? max(sqrt(squares), epsilon) : sqrt(squares / float(count) + epsilon);

    for (uint i = THREAD; i < count; i += WORKGROUP) {
        const uvec4 place = uvec4(i, row);
        float value = (load(X_TYPE, source + i * x.strides.x) - mean) / spread;
        if (present(weight)) value *= load(WEIGHT_TYPE, repeated_address(weight, place));
        if (present(bias)) value += load(BIAS_TYPE, repeated_address(bias, place));
        store(Y_TYPE, address_of(y, place), value);
    }
}
