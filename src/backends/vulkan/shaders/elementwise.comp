// A thread for each element of the result.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

const uint ADD = 0, SUB = 1, MUL = 2, DIV = 3, ADD_ID = 4, SCALE = 5, CLAMP = 6, FILL = 7, UNARY = 8, GLU = 9;

layout(constant_id = 0) const uint OPERATION = ADD;
// An ir::UnaryFunction or ir::GluFunction.
layout(constant_id = 1) const uint FUNCTION = 0;
layout(constant_id = 2) const uint A_TYPE = F32;
layout(constant_id = 3) const uint B_TYPE = F32;
layout(constant_id = 4) const uint Y_TYPE = F32;

ARGUMENTS {
    Tensor a, b, ids, y;
    // The op's floats, in the order of its struct.
    vec4 parameters;
};

float unary(float x) {
    const float negative_weight = parameters.x;
    switch (FUNCTION) {
        case 0: return abs(x);
        case 1: return float(x > 0) - float(x < 0);
        case 2: return -x;
        case 3: return float(x > 0);
        case 4: return floor(x);
        case 5: return ceil(x);
        case 6: return abs(x - trunc(x)) >= 0.5 ? trunc(x) + sign(x) : trunc(x);
        case 7: return trunc(x);
        case 8: return x * x;
        case 9: return sqrt(x);
        case 10: return exp(x);
        case 11: return exp_minus_1(x);
        case 12: return log(x);
        case 13: return sin(within_a_turn(x));
        case 14: return cos(within_a_turn(x));
        case 15: return hyperbolic_tangent(x);
        case 16: return sigmoid(x);
        case 17: return hard_sigmoid(x);
        case 18: return max(x, 0) + log_1_plus(exp(-abs(x)));
        case 19: return x > 0 ? x : 0;
        case 20: return x > 0 ? x : negative_weight * x;
        case 21: return x > 0 ? x : exp_minus_1(x);
        case 22:
            return parameters.z * x +
                   (x > 0 ? parameters.y * x * x : negative_weight * (exp_minus_1(min(x, parameters.w)) - x));
        case 23: return gelu(x);
        case 24: return gelu_erf(x);
        case 25: return x * sigmoid(1.702 * x);
        case 26: return x * sigmoid(x);
        default: return x * hard_sigmoid(x);
    }
}

float result_at(uvec4 place) {
    if (OPERATION == FILL) return parameters.x;
    const float x = load(A_TYPE, address_of(a, place));
    if (OPERATION == SCALE) return x * parameters.x + parameters.y;
    if (OPERATION == CLAMP) return isnan(x) ? x : max(min(x, parameters.y), parameters.x);
    if (OPERATION == UNARY) return unary(x);
    if (OPERATION == GLU) return gated(FUNCTION, parameters.x, parameters.y, x, load(B_TYPE, address_of(b, place)));
    if (OPERATION == ADD_ID) {
        uint expert;
        bool unused;
        if (!read_expert(address_of(ids, uvec4(place.yz, 0, 0)), b.shape.y, expert, unused) || unused) return x;
        return x + load(B_TYPE, address_of(b, uvec4(place.x, expert, 0, 0)));
    }
    const float other = load(B_TYPE, repeated_address(b, place));
    return OPERATION == ADD ? x + other : OPERATION == SUB ? x - other : OPERATION == MUL ? x * other : x / other;
}

void main() {
    if (thread_index() >= count_of(y.shape)) return;
    const uvec4 place = place_of(thread_index(), y.shape);
    store(Y_TYPE, address_of(y, place), result_at(place));
}
