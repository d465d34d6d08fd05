// Argsort and top-k. A thread for each element counts those that come before it, which suits rows of experts.
#version 460
#define WORKGROUP 64
#include "common.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint TYPE = F32;

ARGUMENTS {
    Tensor x, y;
    bool descending;
};

// An integer that sorts as the element should, with both zeros equal and NaNs last.
uint key_at(uint64_t row, uint i) {
    const uint bits = floatBitsToUint(load(TYPE, row + i * x.strides.x));
    const uint magnitude = bits & 0x7fffffffu;
    if (magnitude > 0x7f800000u) return ~0u;
    return (bits != magnitude) != descending ? 0x80000000u - magnitude : 0x80000000u + magnitude;
}

void main() {
    if (thread_index() >= count_of(x.shape)) return;
    const uvec4 place = place_of(thread_index(), x.shape);
    const uint64_t row = row_address(x, place.yzw);
    const uint own = key_at(row, place.x);
    uint rank = 0;
    for (uint i = 0; i < x.shape.x && rank < y.shape.x; ++i) {
        const uint key = key_at(row, i);
        if (key < own || (key == own && i < place.x)) ++rank;
    }
    if (rank < y.shape.x) Word(address_of(y, uvec4(rank, place.yzw))).value = place.x;
}
