// A thread for each two elements of a row: a pair that is turned, or neighbours that are copied.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

// As ir::RopeMode.
const uint ADJACENT = 0, HALVES = 1, SECTIONS = 2, INTERLEAVED_SECTIONS = 3, VISION = 4;

layout(constant_id = 0) const uint TYPE = F32;

ARGUMENTS {
    Tensor x, positions, factors, y;
    uvec4 sections;
    uint mode, pairs, offset;
    // Of the frequencies of neighbouring pairs.
    float ratio;
    float frequency_scale, extrapolation, blend_first, blend_width, cosine_scale, sine_scale;
};

// Follows ir::Rope::rotations, whose rounding is a visible part of the angle at large positions.
float angle_of(uint pair, uint token) {
    uint coordinate = 0;
    uint steps = pair;
    if (mode >= SECTIONS) {
        uint place = pair % (sections.x + sections.y + sections.z + sections.w);
        if (mode == INTERLEAVED_SECTIONS) {
            coordinate = place / 3 < sections[place % 3] ? place % 3 : 3;
        } else {
            while (place >= sections[coordinate]) place -= sections[coordinate++];
            if (mode == VISION) steps = place;
        }
    }
    const uint64_t position = positions.address + (coordinate * y.shape.z + token) * positions.strides.x;
    precise float unscaled = load(I32, position);
    for (uint i = 0; i < steps; ++i) unscaled *= ratio;
    if (present(factors)) unscaled /= Float(factors.address + pair * factors.strides.x).value;
    const float escape = (1 - clamp((float(pair) - blend_first) / blend_width, 0, 1)) * extrapolation;
    precise float angle = unscaled * frequency_scale * (1 - escape) + unscaled * escape;
    return angle;
}

void main() {
    const uvec4 shape = uvec4(divide_up(y.shape.x, 2), y.shape.yzw);
    if (thread_index() >= count_of(shape)) return;
    const uvec4 place = place_of(thread_index(), shape);
    const bool turned = place.x < pairs;
    const bool apart = turned && mode != ADJACENT;
    // Elements are counted from the first that is turned, and round the row's end to those before it.
    const uvec2 counted = apart ? uvec2(place.x, place.x + pairs) : min(2 * place.x + uvec2(0, 1), y.shape.x - 1);
    const uvec4 first = uvec4((counted.x + offset) % y.shape.x, place.yzw);
    const uvec4 second = uvec4((counted.y + offset) % y.shape.x, place.yzw);

    vec2 values = vec2(load(TYPE, address_of(x, first)), load(TYPE, address_of(x, second)));
    if (turned) {
        const float angle = within_a_turn(angle_of(place.x, place.z));
        const float cosine = cos(angle) * cosine_scale;
        const float sine = sin(angle) * sine_scale;
        values = vec2(values.x * cosine - values.y * sine, values.x * sine + values.y * cosine);
    }
    store(TYPE, address_of(y, first), values.x);
    store(TYPE, address_of(y, second), values.y);
}
