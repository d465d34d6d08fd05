// The gated delta rule. A workgroup keeps four rows of one head's state in registers through all the tokens.
#version 460
#define WORKGROUP 32
#include "common.glsl"
#include "reduce.glsl"

// Of the state, for each thread.
layout(constant_id = 0) const uint COLUMNS = 1;

ARGUMENTS {
    Tensor q, k, v, gate, beta, state, y;
    uint snapshots;
    bool newest_first;
};

// Four rows' elements, `stride` bytes apart. Rows past the last repeat it.
vec4 load_rows(uint64_t first, uvec4 rows, uint stride) {
    const uvec4 offsets = rows * stride;
    return vec4(Float(first + offsets.x).value, Float(first + offsets.y).value, Float(first + offsets.z).value,
                Float(first + offsets.w).value);
}

void store_rows(uint64_t first, uvec4 rows, uint stride, vec4 values) {
    [[unroll]] for (uint i = 0; i < 4; ++i) Float(first + rows[i] * stride).value = values[i];
}

// Of the queries or keys, which several heads and sequences may share. Zero past the row's end.
float shared_element(Tensor tensor, uint column, uvec3 row) {
    const uvec4 place = uvec4(column, row.x % tensor.shape.y, row.y, row.z / (v.shape.w / tensor.shape.w));
    return column < v.shape.x ? Float(address_of(tensor, place)).value : 0;
}

void main() {
    if (workgroup_index() >= workgroups) return;
    const uint d = v.shape.x, heads = v.shape.y, tokens = v.shape.z, sequences = v.shape.w;
    const uvec4 place = place_of(workgroup_index(), uvec4(divide_up(d, 4), heads, sequences, 1));
    const uint head = place.y, sequence = place.z;
    const uvec4 rows = min(place.x * 4 + uvec4(0, 1, 2, 3), d - 1);

    vec4 s[COLUMNS];
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        const uint column = c * WORKGROUP + THREAD;
        const uint64_t first = address_of(state, uvec4(head * d * d + column, 0, sequence, 0));
        s[c] = column < d ? load_rows(first, rows, d * state.strides.x) : vec4(0);
    }

    for (uint token = 0; token < tokens; ++token) {
        const uvec3 row = uvec3(head, token, sequence);
        float key[COLUMNS];
        vec4 recalled = vec4(0);
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
            const uint column = c * WORKGROUP + THREAD;
            key[c] = shared_element(k, column, row);
            s[c] *= exp(Float(address_of(gate, uvec4(min(column, gate.shape.x - 1), row))).value);
            recalled += s[c] * key[c];
        }
        const vec4 values = load_rows(row_address(v, row), rows, v.strides.x);
        const vec4 correction = Float(row_address(beta, row)).value * (values - workgroup_sum(recalled));
        vec4 answer = vec4(0);
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
            s[c] += correction * key[c];
            answer += s[c] * shared_element(q, c * WORKGROUP + THREAD, row);
        }
        answer = workgroup_sum(answer) * inversesqrt(float(d));
        if (THREAD == 0) store_rows(y.address + ((sequence * tokens + token) * heads + head) * d * 4, rows, 4, answer);

        const uint age = tokens - 1 - token;
        if (age >= snapshots) continue;
        const uint matrix = ((newest_first ? age : snapshots - 1 - age) * sequences + sequence) * heads + head;
        const uint64_t snapshot = y.address + (count_of(v.shape) + matrix * d * d) * 4;
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
            const uint column = c * WORKGROUP + THREAD;
            if (column < d) store_rows(snapshot + column * 4, rows, d * 4, s[c]);
        }
    }
}
