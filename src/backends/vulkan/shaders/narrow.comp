// A workgroup puts one row of activations into the form of narrow.glsl.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "narrow.glsl"
#include "reduce.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint X_FORMAT = F32;
layout(constant_id = 1) const uint PARTS = 1;

ARGUMENTS {
    Tensor x, narrowed;
};

uvec4 round_to_halves(Octet values) {
    uvec4 pairs;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        pairs[i] = to_half(values[i / 2][i % 2 * 2]) | to_half(values[i / 2][i % 2 * 2 + 1]) << 16;
    }
    return pairs;
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec3 place = row_place(workgroup_index(), x);
    const uint64_t from = row_address(x, place), to = row_address(narrowed, place);

    vec4 larger = vec4(0);
    for (uint i = THREAD * 8; i < x.shape.x; i += WORKGROUP * 8) {
        const Octet values = load_octet(X_FORMAT, x, from, i);
        larger = max(larger, max(abs(values[0]), abs(values[1])));
    }
    const float largest = workgroup_max(max(max(larger.x, larger.y), max(larger.z, larger.w)));
    const uint exponent = clamp(floatBitsToUint(largest) >> 23, 1u, 253u);
    if (THREAD == 0) Word(to).value = exponent << 23;

    for (uint i = THREAD * 8; i < divide_up(x.shape.x, 32) * 32; i += WORKGROUP * 8) {
        precise Octet values = i < x.shape.x ? load_octet(X_FORMAT, x, from, i) : Octet(0);
        values = values * uintBitsToFloat((254 - exponent) << 23) * NARROW_PEAK;
        [[unroll]] for (uint part = 0; part < PARTS; ++part) {
            const uvec4 pairs = round_to_halves(values);
            Words4(narrow_octet(to, i, PARTS, part)).value = pairs;
            const Octet left = values - widen_halves(pairs);
            // An infinity would leave a NaN.
            values = Octet(mix(left[0], vec4(0), isinf(values[0])), mix(left[1], vec4(0), isinf(values[1])));
        }
    }
}
