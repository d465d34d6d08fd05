// Functions of one element. GLSL lacks some, and lets others lose precision near zero or far from it.

float exp_minus_1(float x) {
    const float series = x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6 * (1 + x / 7))))));
    return abs(x) < 0.3 ? series : exp(x) - 1;
}

// For x in [0, 1].
float log_1_plus(float x) {
    const float z = x / (2 + x);
    return x < 0.2 ? 2 * z * (1 + z * z * (1.0 / 3 + z * z / 5)) : log(1 + x);
}

float hyperbolic_tangent(float x) {
    const float grown = exp_minus_1(2 * x);
    return x > 10 ? 1 : grown / (grown + 2);
}

// From -1/2 to 1/2, for a large angle. Only 64 bits of 1 / (2 pi) matter: those before them give whole turns.
float fraction_of_turn(float angle) {
    // The binary point follows the first word.
    const uint turns_per_radian[] = {0x0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u};
    const uint bits = floatBitsToUint(angle), first = (bits >> 23) - 118, word = first / 32, shift = first % 32;
    const uint64_t window = (uint64_t(turns_per_radian[word]) << 32 | turns_per_radian[word + 1]) << shift |
                            uint64_t(turns_per_radian[word + 2]) << shift >> 32;
    return float(int(window * (bits & 0x7fffffu | 0x800000u) >> 32)) * exp2(-32.0);
}

// Takes off whole turns. 2 pi is in three parts, the first two so short that their multiples are exact.
float within_a_turn(float angle) {
    if (abs(angle) > 2048 && !isinf(angle)) return sign(angle) * fraction_of_turn(abs(angle)) * 6.2831853;
    const float turns = roundEven(angle * 0.15915494);
    precise float rest = fma(turns, -5.0703632e-6, fma(turns, -253.0 / 131072, fma(turns, -6.28125, angle)));
    return rest;
}

float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}

float hard_sigmoid(float x) {
    return clamp((x + 3) / 6, 0, 1);
}

float gelu(float x) {
    return x * sigmoid(1.5957691 * (x + 0.044715 * x * x * x));
}

// With Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erf.
float gelu_erf(float x) {
    const float t = 1 / (1 + 0.3275911 * 0.70710678 * abs(x));
    const float series = t * (0.2548296 + t * (-0.28449674 + t * (1.4214137 + t * (-1.453152 + t * 1.0614054))));
    const float tail = series * exp(-x * x / 2) / 2;
    return x * (x < 0 ? tail : 1 - tail);
}

// `function` is an ir::GluFunction.
float gated(uint function, float alpha, float limit, float gate, float value) {
    if (function == 0) return gate > 0 ? gate * value : 0;
    if (function == 1) return gelu(gate) * value;
    if (function == 2) return gelu_erf(gate) * value;
    if (function == 3) return gate * sigmoid(1.702 * gate) * value;
    if (function == 4) return gate * sigmoid(gate) * value;
    const float capped = min(gate, limit);
    if (function == 6) return capped * sigmoid(capped) * max(min(value, limit), -limit);
    return capped * sigmoid(alpha * capped) * (max(min(value, limit), -limit) + 1);
}

// As ir::alibi_slope.
float alibi_slope(float max_bias, uint head, uint heads) {
    const uint regular = 1u << findMSB(heads);
    const float steps = head < regular ? float(head + 1) : float(head - regular) + 0.5;
    return max_bias > 0 ? exp2(-max_bias * steps / float(regular)) : 1;
}
