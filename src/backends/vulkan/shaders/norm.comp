// Norms, perhaps scaled and shifted. A workgroup for each row.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "norm.glsl"
#include "reduce.glsl"
#include "types.glsl"

const uint NORM = 0, RMS_NORM = 1, L2_NORM = 2;

layout(constant_id = 0) const uint OPERATION = NORM;
layout(constant_id = 1) const uint X_TYPE = F32;
layout(constant_id = 2) const uint WEIGHT_TYPE = F32;
layout(constant_id = 3) const uint BIAS_TYPE = F32;
layout(constant_id = 4) const uint Y_TYPE = F32;

ARGUMENTS {
    Tensor x, weight, bias, y;
    float epsilon;
};

uint64_t source;
float prescale = 1, mean = 0, rest_of_mean = 0;

float deviation(uint i) {
    precise float value = load(X_TYPE, source + i * x.strides.x) * prescale - mean - rest_of_mean;
    return value;
}

float mean_deviation() {
    if (OPERATION != NORM) return 0;
    float sum = 0;
    for (uint i = THREAD; i < x.shape.x; i += WORKGROUP) sum += deviation(i);
    return workgroup_sum(sum) / float(x.shape.x);
}

float measure_spread() {
    float squares = 0;
    for (uint i = THREAD; i < x.shape.x; i += WORKGROUP) {
        const float value = deviation(i);
        squares += value * value;
    }
    squares = workgroup_sum(squares);
    precise float least = OPERATION == L2_NORM ? epsilon * prescale : epsilon * prescale * prescale;
    return OPERATION == L2_NORM ? max(sqrt(squares), least) : sqrt(squares / float(x.shape.x) + least);
}

float measure_with_care() {
    mean = 0;
    float largest = OPERATION == L2_NORM ? epsilon : sqrt(epsilon);
    for (uint i = THREAD; i < x.shape.x; i += WORKGROUP) largest = max(largest, abs(deviation(i)));
    prescale = prescale_for(workgroup_max(largest));
    // The second round makes the mean of equal elements exact, and the third finds what a float cannot hold.
    for (uint round = 0; round < 2; ++round) mean += mean_deviation();
    rest_of_mean = mean_deviation();
    const float spread = measure_spread();
    // Beside large elements a prescaled epsilon vanishes, yet it must still keep zero from being divided by.
    return spread == 0 && epsilon > 0 ? 1 : spread;
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec3 row = row_place(workgroup_index(), y);
    source = row_address(x, row);
    mean = mean_deviation();
    float spread = measure_spread();
    if (!is_well_conditioned(mean, spread)) spread = measure_with_care();

    for (uint i = THREAD; i < x.shape.x; i += WORKGROUP) {
        const uvec4 place = uvec4(i, row);
        float value = deviation(i) / spread;
        if (present(weight)) value *= load(WEIGHT_TYPE, repeated_address(weight, place));
        if (present(bias)) value += load(BIAS_TYPE, repeated_address(bias, place));
        store(Y_TYPE, address_of(y, place), value);
    }
}
