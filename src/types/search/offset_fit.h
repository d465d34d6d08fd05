#pragma once

#include "types/search/samples.h"

// Approximates samples as scale * code + offset, with codes from 0 to `top`.
namespace tenon {

struct Line {
    float scale;
    float offset;
};

enum class Offset { any, not_positive };

Line fit_line(Samples samples, int top, Offset rule);

void round_to_line(Samples samples, Line line, int top, int8_t* codes);

/// Group i has the line {scale * scales[i], -min_scale * mins[i]}.
struct GroupedLines {
    F16Bits scale;
    F16Bits min_scale;
    int8_t scales[max_groups];
    int8_t mins[max_groups];
};

/// Group scales and mins run from 0 to `group_top`.
GroupedLines quantize_grouped_lines(Samples samples, int group_size, int top, int group_top, int8_t* codes);

}  // namespace tenon
