// Reads and writes elements. A `type` is always a specialization constant, so a pipeline keeps only its own case.
// The numbers are those of types/type.h, and the blocks those of types/blocks.h.

const uint F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12,
           Q5_K = 13, Q6_K = 14, IQ4_NL = 20, IQ4_XS = 23, I32 = 26, BF16 = 30, MXFP4 = 39;

// A format is a type, plus this if its rows are not whole, aligned runs of eight neighbouring floats.
const uint LOOSE = 64;

// Eight neighbouring elements of a row.
#define Octet mat2x4

bool is_plain(uint type) {
    return type == F32 || type == F16 || type == BF16 || type == I32;
}

uint load_byte(uint64_t address) {
    return uint(Byte(address).value);
}

uint load_short(uint64_t address) {
    return uint(Short(address).value);
}

float load_half(uint64_t address) {
    return unpackHalf2x16(load_short(address)).x;
}

Octet widen_halves(uvec4 pairs) {
    return Octet(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y), unpackHalf2x16(pairs.z), unpackHalf2x16(pairs.w));
}

// Rounds to nearest even, which packHalf2x16 does not promise.
uint to_half(float value) {
    const uint bits = floatBitsToUint(value);
    const uint magnitude = bits & 0x7fffffffu;
    uint result = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    if (magnitude < 113u << 23) result = uint(roundEven(abs(value) * 16777216.0));
    if (magnitude >= 143u << 23) result = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
    return result | (bits >> 16 & 0x8000u);
}

float load(uint type, uint64_t address) {
    if (type == F32) return Float(address).value;
    if (type == F16) return load_half(address);
    if (type == BF16) return uintBitsToFloat(load_short(address) << 16);
    return float(int(Word(address).value));
}

void store(uint type, uint64_t address, float value) {
    const uint bits = floatBitsToUint(value);
    const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    if (type == F32) {
        Float(address).value = value;
    } else if (type == F16) {
        Short(address).value = uint16_t(to_half(value));
    } else if (type == BF16) {
        Short(address).value = uint16_t(is_nan ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
    } else {
        const int whole = value >= 2147483648.0 ? 0x7fffffff : int(max(value, -2147483648.0));
        Word(address).value = is_nan ? 0 : uint(whole);
    }
}

uint join_bytes(uvec4 bytes) {
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}

uvec4 split_bytes(uint word) {
    return uvec4(word) >> uvec4(0, 8, 16, 24) & 255u;
}

// With the widest loads that the size of the type's blocks keeps aligned.
uvec2 load_eight_bytes(uint type, uint64_t address) {
    if (type == Q4_K || type == Q5_K || type == Q5_1 || type == IQ4_XS) return Words2(address).value;
    if (type == Q4_1 || type == Q2_K) return uvec2(Word(address).value, Word(address + 4).value);
    if (type == MXFP4) {
        return uvec2(join_bytes(uvec4(Bytes4(address).value)), join_bytes(uvec4(Bytes4(address + 4).value)));
    }
    const uvec4 shorts = uvec4(Shorts4(address).value);
    return shorts.xz | shorts.yw << 16;
}

// Codes i to i + 7, a byte each, of a field with `bits` bits in planes of `width` bytes.
uvec2 load_planes(uint type, uint64_t field, uint bits, uint width, uint i) {
    const uint planes = 8 / bits;
    const uvec2 bytes = load_eight_bytes(type, field + (i / (width * planes) * width + i % width));
    return bytes >> (i / width % planes * bits) & ((1u << bits) - 1) * 0x01010101u;
}

// Moves each bit of the byte to bit 4 of a byte of its own.
uvec2 fifth_bits(uint bits) {
    return (uvec2(bits & 15, bits >> 4) * 0x00204081u & 0x01010101u) << 4;
}

// Eight neighbouring elements of a quantised row, a byte each. An element is `scale * level + offset`, and its level is
// `code - zero` unless the type has a table.
struct Codes {
    uvec2 bytes;
    uint zero;
    float scale, offset;
};

bool has_table(uint type) {
    return type == IQ4_NL || type == IQ4_XS || type == MXFP4;
}

int look_up(uint type, uint code) {
    // Sixteen signed bytes.
    const uvec4 levels = type == MXFP4 ? uvec4(0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu)
                                       : uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u);
    const uvec2 pair = (code & 8) != 0 ? levels.zw : levels.xy;
    return bitfieldExtract(int((code & 4) != 0 ? pair.y : pair.x), int(code & 3) * 8, 8);
}

ivec4 look_up_four(uint type, uint word) {
    return ivec4(look_up(type, word), look_up(type, word >> 8), look_up(type, word >> 16), look_up(type, word >> 24));
}

Octet to_floats(uint type, Codes codes) {
    if (has_table(type)) {
        return Octet(look_up_four(type, codes.bytes.x), look_up_four(type, codes.bytes.y)) * codes.scale;
    }
    return (Octet(split_bytes(codes.bytes.x), split_bytes(codes.bytes.y)) - float(codes.zero)) * codes.scale +
           codes.offset;
}

uint join_signed_bytes(ivec4 values) {
    return join_bytes(uvec4(values) & 255u);
}

// As signed bytes.
uvec2 to_levels(uint type, Codes codes) {
    if (has_table(type)) {
        return uvec2(join_signed_bytes(look_up_four(type, codes.bytes.x)),
                     join_signed_bytes(look_up_four(type, codes.bytes.y)));
    }
    // Moving the zero to 128 carries out of no byte.
    return (codes.bytes + (128 - codes.zero) * 0x01010101u) ^ 0x80808080u;
}

uint block_elements(uint type) {
    return is_plain(type) ? 1 : (type >= Q2_K && type <= Q6_K) || type == IQ4_XS ? 256 : 32;
}

// The unpack step: elements i to i + 7 of a block.
Codes unpack(uint type, uint64_t block, uint i) {
    if (type == Q4_0) return Codes(load_planes(type, block + 2, 4, 16, i), 8, load_half(block), 0);
    if (type == Q8_0) return Codes(load_eight_bytes(type, block + (2 + i)) ^ 0x80808080u, 128, load_half(block), 0);
    if (type == IQ4_NL) return Codes(load_planes(type, block + 2, 4, 16, i), 0, load_half(block), 0);
    if (type == Q5_0) {
        const uvec2 codes = load_planes(type, block + 6, 4, 16, i) | fifth_bits(load_byte(block + (2 + i / 8)));
        return Codes(codes, 16, load_half(block), 0);
    }
    if (type == Q4_1 || type == Q5_1) {
        const vec2 line = unpackHalf2x16(Word(block).value);
        uvec2 codes = load_planes(type, block + (type == Q4_1 ? 4u : 8u), 4, 16, i);
        if (type == Q5_1) codes |= fifth_bits(load_byte(block + (4 + i / 8)));
        return Codes(codes, 0, line.x, line.y);
    }
    if (type == Q2_K) {
        const uint group = load_byte(block + i / 16);
        const vec2 line = unpackHalf2x16(Word(block + 80).value) * vec2(group & 15, group >> 4);
        return Codes(load_planes(type, block + 16, 2, 32, i), 0, line.x, -line.y);
    }
    if (type == Q3_K) {
        const uint g = i / 16;
        const uint low = load_byte(block + (96 + g % 8)) >> (g / 8 * 4) & 15;
        const uint high = load_byte(block + (104 + g % 4)) >> (g / 4 * 2) & 3;
        const uvec2 codes = load_planes(type, block + 32, 2, 32, i) | load_planes(type, block, 1, 32, i) << 2;
        return Codes(codes, 4, load_half(block + 108) * (float(low | high << 4) - 32), 0);
    }
    if (type == Q4_K || type == Q5_K) {
        const uvec4 head = Words4(block).value;
        const uvec3 bytes = head.yzw >> (i / 32 % 4 * 8);
        const uvec2 group = i < 128 ? bytes.xy & 63u : (bytes.xy >> 2 & 48u) | (uvec2(bytes.z, bytes.z >> 4) & 15u);
        const vec2 line = unpackHalf2x16(head.x) * vec2(group);
        uvec2 codes = load_planes(type, block + (type == Q4_K ? 16u : 48u), 4, 32, i);
        if (type == Q5_K) codes |= load_planes(type, block + 16, 1, 32, i) << 4;
        return Codes(codes, 0, line.x, -line.y);
    }
    if (type == Q6_K) {
        const uvec2 codes = load_planes(type, block, 4, 64, i) | load_planes(type, block + 128, 2, 32, i) << 4;
        const float group = float(load_byte(block + (192 + i / 16)) ^ 128) - 128;
        return Codes(codes, 32, load_half(block + 208) * group, 0);
    }
    if (type == IQ4_XS) {
        const uvec2 head = Words2(block).value;
        const uint group = (head.y >> (i / 32 * 4) & 15) | (head.x >> (16 + i / 32 * 2) & 3) << 4;
        const float scale = unpackHalf2x16(head.x).x * (float(group) - 32);
        return Codes(load_planes(type, block + 8, 4, 16, i), 0, scale, 0);
    }
    const uint exponent = load_byte(block);
    const float scale = uintBitsToFloat(exponent >= 2 ? (exponent - 1) << 23 : 1u << (21 + exponent));
    return Codes(load_planes(MXFP4, block + 1, 4, 16, i), 0, scale, 0);
}

// From element `first`, a multiple of 8 within the row.
Codes load_codes(uint type, Tensor tensor, uint64_t row, uint first) {
    const uint elements = block_elements(type);
    return unpack(type, row + first / elements * tensor.strides.x, first % elements);
}

// From element `first`, a multiple of 8 within the row. Elements past the row's end are zero.
Octet load_octet(uint format, Tensor tensor, uint64_t row, uint first) {
    if (format >= LOOSE) {
        Octet values;
        [[unroll]] for (uint i = 0; i < 8; ++i) {
            const float value = load(format - LOOSE, row + min(first + i, tensor.shape.x - 1) * tensor.strides.x);
            values[i / 4][i % 4] = first + i < tensor.shape.x ? value : 0;
        }
        return values;
    }
    if (format == F32) {
        const uint64_t start = row + first * 4;
        return Octet(uintBitsToFloat(Words4(start).value), uintBitsToFloat(Words4(start + 16).value));
    }
    if (format == F16 || format == BF16) {
        const uvec4 pairs = Words4(row + first * 2).value;
        if (format == F16) return widen_halves(pairs);
        const vec4 even = uintBitsToFloat(pairs << 16);
        const vec4 odd = uintBitsToFloat(pairs & 0xffff0000u);
        return Octet(even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w);
    }
    return to_floats(format, load_codes(format, tensor, row, first));
}

float dot_octets(Octet a, Octet b) {
    return dot(a[0], b[0]) + dot(a[1], b[1]);
}
