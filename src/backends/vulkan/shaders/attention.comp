// Flash attention. A workgroup takes one span of the keys, a block at a time, for up to 4 * QUADS rows: queries and
// heads that share those keys. The four rows of a quad are the elements of a vector.
#version 460
#define WORKGROUP 64
#include "common.glsl"
#include "functions.glsl"
#include "reduce.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint QUADS = 1;
// At least the length of a query, and a multiple of 8.
layout(constant_id = 1) const uint QUERY_ROOM = 128;
layout(constant_id = 2) const uint Q_TYPE = F32;
layout(constant_id = 3) const uint K_FORMAT = F32;
layout(constant_id = 4) const uint V_FORMAT = F32;
layout(constant_id = 5) const uint MASK_TYPE = F32;

ARGUMENTS {
    Tensor q, k, v, mask, sinks, key_rows;
    // [dv, head, query, span of sequence]
    Tensor y;
    // With several spans: the largest logit and the sum of the weights, as rows like those of `y`.
    Tensor totals;
    uint key_count, sharing_heads, spans, span_keys;
    float scale, softcap, max_bias, mask_scale;
    // The weight of the largest logit: 2^-ir::Attention::headroom.
    float top_weight;
};

const uint ROWS = 4 * QUADS;
// Stands for the largest of no logits, so that differences are never infinity minus infinity.
const float LOWEST = -3.40282347e38;

shared vec4 queries[QUADS * QUERY_ROOM];
shared vec4 key_weights[QUADS * WORKGROUP];
shared uint mask_offsets[ROWS];
shared float slopes[ROWS];

uint first_row, first_head, sequence;

uint row_count() {
    return q.shape.y * sharing_heads;
}

// Query, head and sequence. Rows past the last repeat it.
uvec3 place_of_row(uint row) {
    const uint number = min(first_row + row, row_count() - 1);
    return uvec3(number / sharing_heads, first_head + number % sharing_heads, sequence);
}

uint64_t first_key_of(Tensor tensor) {
    return row_address(tensor, uvec3(0, uvec2(first_head, sequence) / (q.shape.zw / tensor.shape.zw)));
}

// The row of the keys and of the values. Padding stands for row 0, which the mask then hides.
uint row_of(uint key) {
    if (!present(key_rows)) return key;
    const uint64_t entry = address_of(key_rows, uvec4(key, sequence, 0, 0));
    uint row;
    return int(Word(entry).value) >= 0 && read_index(entry, false, k.shape.y, row) ? row : 0;
}

void share_rows() {
    const uint padded = divide_up(q.shape.x, 8) * 8;
    for (uint item = THREAD; item < ROWS * padded; item += WORKGROUP) {
        const uint row = item / padded, i = item % padded;
        const float value = i < q.shape.x ? load(Q_TYPE, address_of(q, uvec4(i, place_of_row(row)))) : 0;
        queries[row / 4 * QUERY_ROOM + i][row % 4] = value * scale;
    }
    if (THREAD < ROWS) {
        const uvec3 place = place_of_row(THREAD);
        mask_offsets[THREAD] = uint(repeated_address(mask, uvec4(0, place)) - mask.address);
        slopes[THREAD] = mask_scale * alibi_slope(max_bias, place.y, q.shape.z);
    }
    barrier();
}

// A key that is masked for every row is not read.
void compute_logits(uint64_t keys, uint key, bool exists, out vec4 logits[QUADS]) {
    bool seen = false;
    [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
        logits[quad] = vec4(exists ? 0 : -INFINITY);
        if (exists && present(mask)) {
            const uint64_t column = mask.address + key % mask.shape.x * mask.strides.x;
            [[unroll]] for (uint r = 0; r < 4; ++r) {
                logits[quad][r] = slopes[quad * 4 + r] * load(MASK_TYPE, column + mask_offsets[quad * 4 + r]);
            }
        }
        seen = seen || !all(isinf(logits[quad]));
    }
    if (!seen) return;

    const uint64_t start = keys + row_of(key) * k.strides.y;
    vec4 scores[QUADS];
    [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) scores[quad] = vec4(0);
    for (uint i = 0; i < k.shape.x; i += 8) {
        const Octet elements = load_octet(K_FORMAT, k, start, i);
        [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
            [[unroll]] for (uint e = 0; e < 8; ++e) {
                scores[quad] += elements[e / 4][e % 4] * queries[quad * QUERY_ROOM + i + e];
            }
        }
    }
    [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
        if (softcap != 0) {
            [[unroll]] for (uint r = 0; r < 4; ++r) {
                scores[quad][r] = softcap * hyperbolic_tangent(scores[quad][r] / softcap);
            }
        }
        logits[quad] = mix(logits[quad] + scores[quad], logits[quad], isinf(logits[quad]));
    }
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uvec4 share =
        place_of(workgroup_index(), uvec4(divide_up(row_count(), ROWS), spans, q.shape.z / sharing_heads, 1));
    first_row = share.x * ROWS;
    first_head = share.z * sharing_heads;
    sequence = share.w;
    const uint span = share.y;
    share_rows();

    // For the logits a thread has one key of the block. For the values it has one octet of one quad, and the keys of
    // its lane.
    const uint octets = divide_up(v.shape.x, 8);
    const uint lanes = WORKGROUP / (octets * QUADS);
    const uint octet = THREAD % octets, own_quad = THREAD / octets % QUADS, lane = THREAD / (octets * QUADS);

    vec4 largest[QUADS], total[QUADS];
    [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
        largest[quad] = vec4(LOWEST);
        total[quad] = vec4(0);
        if (present(sinks) && span == 0) {
            vec4 sink;
            [[unroll]] for (uint r = 0; r < 4; ++r) {
                sink[r] = Float(sinks.address + place_of_row(quad * 4 + r).y * sinks.strides.x).value;
            }
            largest[quad] = max(sink, LOWEST);
            if (THREAD == 0) total[quad] = top_weight * exp(sink - largest[quad]);
        }
    }
    vec4 sums[8];
    [[unroll]] for (uint e = 0; e < 8; ++e) sums[e] = vec4(0);

    const uint64_t keys = first_key_of(k), values = first_key_of(v);
    const uint end = min((span + 1) * span_keys, key_count);
    for (uint block = span * span_keys; block < end; block += WORKGROUP) {
        vec4 logits[QUADS];
        compute_logits(keys, block + THREAD, block + THREAD < end, logits);
        barrier();
        vec4 own_decay;
        bool any_seen = false;
        [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
            const vec4 in_block = workgroup_max(logits[quad]);
            any_seen = any_seen || !all(isinf(in_block));
            const vec4 raised = max(largest[quad], in_block);
            const vec4 decay = exp(largest[quad] - raised);
            const vec4 weight = top_weight * exp(logits[quad] - raised);
            largest[quad] = raised;
            total[quad] = total[quad] * decay + weight;
            key_weights[quad * WORKGROUP + THREAD] = weight;
            if (quad == own_quad) own_decay = decay;
        }
        barrier();

        [[unroll]] for (uint e = 0; e < 8; ++e) sums[e] *= own_decay;
        const uint count = any_seen && lane < lanes ? min(WORKGROUP, end - block) : 0;
        for (uint key = lane; key < count; key += lanes) {
            const vec4 weight = key_weights[own_quad * WORKGROUP + key];
            const bvec4 unseen = equal(weight, vec4(0));
            if (all(unseen)) continue;
            const Octet elements = load_octet(V_FORMAT, v, values + row_of(block + key) * v.strides.y, octet * 8);
            if (any(unseen)) {
                // A masked value may be NaN.
                [[unroll]] for (uint e = 0; e < 8; ++e) {
                    sums[e] += mix(weight * elements[e / 4][e % 4], vec4(0), unseen);
                }
            } else {
                [[unroll]] for (uint e = 0; e < 8; ++e) sums[e] += weight * elements[e / 4][e % 4];
            }
        }
    }

    vec4 own_largest, own_total;
    [[unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
        const vec4 sum = workgroup_sum(total[quad]);
        if (quad == own_quad) {
            own_largest = largest[quad];
            own_total = sum;
        }
    }
    const vec4 factor = mix(1 / own_total, vec4(0), equal(own_total, vec4(0)));

    // The lanes add up their sums through `key_weights`, one element of the octet at a time.
    [[dont_unroll]] for (uint e = 0; e < 8; ++e) {
        barrier();
        key_weights[THREAD] = sums[0];
        [[unroll]] for (uint later = 1; later < 8; ++later) sums[later - 1] = sums[later];
        barrier();
        if (lane != 0 || octet * 8 + e >= v.shape.x) continue;
        vec4 result = vec4(0);
        for (uint other = 0; other < lanes; ++other) result += key_weights[THREAD + other * octets * QUADS];
        result *= factor;
        [[dont_unroll]] for (uint r = 0; r < 4 && first_row + own_quad * 4 + r < row_count(); ++r) {
            const uvec3 row = uvec3(place_of_row(own_quad * 4 + r).yx, sequence * spans + span);
            Float(address_of(y, uvec4(octet * 8 + e, row))).value = result[r];
            if (present(totals) && octet == 0 && e == 0) {
                Words2(row_address(totals, row)).value = floatBitsToUint(vec2(own_largest[r], own_total[r]));
            }
        }
    }
}
