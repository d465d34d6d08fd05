// Copies, casts, repeats, row look-ups and row stores. A thread moves UNIT elements that are neighbours on both sides.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "types.glsl"

const uint IN_ORDER = 0, REPEATED = 1, FROM_ROWS = 2, TO_ROWS = 3;

layout(constant_id = 0) const uint MAPPING = IN_ORDER;
layout(constant_id = 1) const uint UNIT = 1;
// Unless 0, a unit is a block of this many bytes, which is moved without being read.
layout(constant_id = 2) const uint BLOCK_BYTES = 0;
layout(constant_id = 3) const uint X_TYPE = F32;
layout(constant_id = 4) const uint Y_TYPE = F32;
layout(constant_id = 5) const bool WIDE_INDICES = false;

ARGUMENTS {
    Tensor x, indices, y;
};

void move_block(uint64_t from, uint64_t to) {
    if (BLOCK_BYTES % 4 == 0) {
        for (uint i = 0; i < BLOCK_BYTES; i += 4) Word(to + i).value = Word(from + i).value;
    } else if (BLOCK_BYTES % 2 == 0) {
        for (uint i = 0; i < BLOCK_BYTES; i += 2) Short(to + i).value = uint16_t(load_short(from + i));
    } else {
        for (uint i = 0; i < BLOCK_BYTES; ++i) Byte(to + i).value = uint8_t(load_byte(from + i));
    }
}

float element(uint64_t first, uint i) {
    return load(X_TYPE, first + i * x.strides.x);
}

// Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0, by the rules of types/codecs/linear.cpp.
void encode_block(uint64_t from, uint64_t block) {
    float low = INFINITY;
    float high = -INFINITY;
    float extreme = 0;
    [[dont_unroll]] for (uint i = 0; i < 32; ++i) {
        const float value = element(from, i);
        low = min(low, value);
        high = max(high, value);
        if (abs(value) > abs(extreme)) extreme = value;
    }
    const bool has_offset = Y_TYPE == Q4_1 || Y_TYPE == Q5_1;
    const bool five_bits = Y_TYPE == Q5_0 || Y_TYPE == Q5_1;
    float top = five_bits ? 31.0 : 15.0;
    float zero = has_offset ? 0.0 : (top + 1) / 2;
    const float offset = has_offset ? clamp(low, -65504, 65504) : 0;
    const float spacing = Y_TYPE == Q8_0 ? abs(extreme) / 127 : has_offset ? (high - offset) / top : extreme / -zero;
    const float scale = clamp(spacing, -65504, 65504);
    const float inverse = abs(scale) > 1e-36 ? 1 / scale : 0;
    Short(block).value = uint16_t(to_half(scale));
    if (has_offset) Short(block + 2).value = uint16_t(to_half(offset));

    const uint head = has_offset ? 4 : 2;
    const uint64_t codes = block + (five_bits ? head + 4 : head);
    uint fifth = 0;
    [[dont_unroll]] for (uint i = 0; i < 16; ++i) {
        precise vec2 steps = (vec2(element(from, i), element(from, i + 16)) - offset) * inverse;
        if (Y_TYPE == Q8_0) {
            const uvec2 pair = uvec2(ivec2(clamp(steps + sign(steps) * 0.49999997, -127, 127)));
            Byte(codes + i).value = uint8_t(pair.x);
            Byte(codes + (i + 16)).value = uint8_t(pair.y);
        } else {
            const uvec2 pair = uvec2(clamp(steps + (zero + 0.5), 0, top));
            Byte(codes + i).value = uint8_t((pair.x & 15) | (pair.y & 15) << 4);
            fifth |= (pair.x >> 4 | pair.y >> 4 << 16) << i;
        }
    }
    if (five_bits) {
        Short(block + head).value = uint16_t(fifth);
        Short(block + (head + 2)).value = uint16_t(fifth >> 16);
    }
}

void main() {
    const uvec4 shape = MAPPING == TO_ROWS ? x.shape : y.shape;
    if (thread_index() >= count_of(shape) / UNIT) return;
    uvec4 to = place_of(thread_index() * UNIT, shape);
    uvec4 from = to;
    if (MAPPING == IN_ORDER) from = place_of(thread_index() * UNIT, x.shape);
    if (MAPPING == REPEATED) from = to % x.shape;
    if (MAPPING == FROM_ROWS || MAPPING == TO_ROWS) {
        const uint rows = MAPPING == FROM_ROWS ? x.shape.y : y.shape.y;
        uint row;
        if (!read_index(repeated_address(indices, uvec4(to.yzw, 0)), WIDE_INDICES, rows, row)) return;
        if (MAPPING == FROM_ROWS) from.y = row;
        if (MAPPING == TO_ROWS) to.y = row;
    }

    const uvec4 per_block = uvec4(UNIT, 1, 1, 1);
    if (BLOCK_BYTES != 0) {
        move_block(address_of(x, from / per_block), address_of(y, to / per_block));
    } else if (!is_plain(Y_TYPE)) {
        encode_block(address_of(x, from), address_of(y, to / per_block));
    } else if (!is_plain(X_TYPE)) {
        const Octet values = load_octet(X_TYPE, x, row_address(x, from.yzw), from.x);
        const uint64_t first = address_of(y, to);
        [[unroll]] for (uint i = 0; i < 8; ++i) store(Y_TYPE, first + i * y.strides.x, values[i / 4][i % 4]);
    } else {
        store(Y_TYPE, address_of(y, to), load(X_TYPE, address_of(x, from)));
    }
}
