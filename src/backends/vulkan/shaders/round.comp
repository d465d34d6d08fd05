// Rounds activations to signed bytes, for product_integers.comp. A thread turns 32 of them into 48 bytes: the codes,
// their scale, and the sums of the first and the last 16 rounded values, which the weights' offsets multiply.
#version 460
#define WORKGROUP 64
#include "common.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint X_FORMAT = F32;

ARGUMENTS {
    Tensor x, rounded;
};

void main() {
    const uvec4 blocks = uvec4(x.shape.x / 32, x.shape.yzw);
    if (thread_index() >= count_of(blocks)) return;
    const uvec4 place = place_of(thread_index(), blocks);

    Octet values[4];
    // Magnitudes sort as their bits do, and there a NaN wins.
    uvec4 largest = uvec4(0);
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        values[i] = load_octet(X_FORMAT, x, row_address(x, place.yzw), place.x * 32 + i * 8);
        largest = max(largest, max(floatBitsToUint(values[i][0]) << 1, floatBitsToUint(values[i][1]) << 1));
    }
    const float scale = uintBitsToFloat(max(max(largest.x, largest.y), max(largest.z, largest.w)) >> 1) / 127;
    const float inverse = scale >= exp2(-126.0) ? 1 / scale : 0;

    const uint64_t block = row_address(rounded, place.yzw) + place.x * 48;
    vec2 sums = vec2(0);
    [[unroll]] for (uint part = 0; part < 2; ++part) {
        uvec4 words;
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            const vec4 codes = roundEven(values[2 * part + i / 2][i % 2] * inverse);
            words[i] = join_signed_bytes(ivec4(codes));
            sums[part] += dot(codes, vec4(1));
        }
        Words4(block + part * 16).value = words;
    }
    Words4(block + 32).value = floatBitsToUint(vec4(1, sums, 0) * scale);
}
