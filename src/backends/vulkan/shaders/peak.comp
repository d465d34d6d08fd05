// Does nothing but read, or nothing but multiply and add, to find how fast the device can.
#version 460
#define WORKGROUP 256
#include "common.glsl"

layout(constant_id = 0) const bool READS = false;

ARGUMENTS {
    Tensor data, result;
    // A step reads 16 bytes, or does 32 multiply-adds.
    uint steps;
    float factor;
};

void main() {
    if (workgroup_index() >= workgroups) return;
    vec4 sums[4] = {vec4(0, 1, 2, 3) + THREAD, vec4(4, 5, 6, 7) + THREAD, vec4(8, 9, 10, 11) + THREAD,
                    vec4(12, 13, 14, 15) + THREAD};
    const uint64_t first = data.address + (workgroup_index() * steps * WORKGROUP + THREAD) * 16;
    for (uint i = 0; i < steps; ++i) {
        if (READS) {
            sums[0] += uintBitsToFloat(Words4(first + i * WORKGROUP * 16).value);
        } else {
            [[unroll]] for (uint j = 0; j < 8; ++j) sums[j % 4] = fma(sums[j % 4], vec4(factor), vec4(factor));
        }
    }
    // Never true, but the compiler cannot know.
    if (dot(sums[0] + sums[1] + sums[2] + sums[3], vec4(1)) < 0) Word(result.address).value = 1;
}
