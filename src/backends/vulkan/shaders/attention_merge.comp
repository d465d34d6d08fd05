// Averages the results of attention.comp's spans by their weights. A thread for each element.
#version 460
#define WORKGROUP 64
#include "common.glsl"

ARGUMENTS {
    Tensor parts, totals, y;
};

vec2 totals_of(uvec4 place, uint part) {
    return uintBitsToFloat(Words2(row_address(totals, uvec3(place.yz, part))).value);
}

void main() {
    if (thread_index() >= count_of(y.shape)) return;
    const uvec4 place = place_of(thread_index(), y.shape);
    const uint spans = parts.shape.w / y.shape.w;
    const uint first = place.w * spans;

    float largest = -INFINITY;
    for (uint part = first; part < first + spans; ++part) largest = max(largest, totals_of(place, part).x);
    float sum = 0;
    float total = 0;
    for (uint part = first; part < first + spans; ++part) {
        const vec2 span = totals_of(place, part);
        const float weight = exp(span.x - largest) * span.y;
        sum += weight * Float(address_of(parts, uvec4(place.xyz, part))).value;
        total += weight;
    }
    Float(address_of(y, place)).value = total == 0 ? 0 : sum / total;
}
