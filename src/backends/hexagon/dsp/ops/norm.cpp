#include "backends/hexagon/dsp/kernels.h"

namespace tenon::hexagon::dsp {
namespace {

/// One row of the input and of the output, which may be the same memory.
struct Rows {
    Rows(const Call& call, uint32_t item)
        : x(call.in[0]->row(call.out->row_index(item))),
          y(call.out->row(call.out->row_index(item))),
          length(call.in[0]->shape[0]) {}

    float sum() const {
        float total = 0;
        for (uint32_t i = 0; i < length; ++i) total += x[i];
        return total;
    }

    float squared_distance(float centre) const {
        float total = 0;
        for (uint32_t i = 0; i < length; ++i) total = fma(x[i] - centre, x[i] - centre, total);
        return total;
    }

    void normalize(float centre, float spread) const {
        const float factor = 1 / spread;
        for (uint32_t i = 0; i < length; ++i) y[i] = (x[i] - centre) * factor;
    }

    void standardize(float centre, float epsilon) const {
        normalize(centre, sqrt(squared_distance(centre) / static_cast<float>(length) + epsilon));
    }

    Floats x;
    Floats y;
    uint32_t length;
};

}  // namespace

bool norm(const Call& call, const Run& /*run*/, uint32_t item) {
    const Rows rows(call, item);
    rows.standardize(rows.sum() / static_cast<float>(rows.length), call.parameters.epsilon);
    return true;
}

bool rms_norm(const Call& call, const Run& /*run*/, uint32_t item) {
    Rows(call, item).standardize(0, call.parameters.epsilon);
    return true;
}

bool l2_norm(const Call& call, const Run& /*run*/, uint32_t item) {
    const Rows rows(call, item);
    rows.normalize(0, max(sqrt(rows.squared_distance(0)), call.parameters.epsilon));
    return true;
}

bool sum_rows(const Call& call, const Run& /*run*/, uint32_t item) {
    const Rows rows(call, item);
    rows.y[0] = rows.sum();
    return true;
}

}  // namespace tenon::hexagon::dsp
