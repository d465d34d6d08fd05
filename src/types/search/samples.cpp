#include "types/search/samples.h"

#include <cmath>

namespace tenon {

void normalize_importance(const float* importance, int count, float* weights) {
    float unit = 0;
    if (importance != nullptr) {
        for (int i = 0; i < count; i += Lanes::count)
            clamp(Lanes::load(importance + i), 0.0F, 0x1p126F).store(weights + i);
        unit = reciprocal_or_zero(extent_of(weights, count).high);
    }
    for (int i = 0; i < count; i += Lanes::count) {
        // The floor lets values of no importance settle what the others leave open.
        (unit > 0 ? max(Lanes::load(weights + i) * unit, 0x1p-30F) : Lanes(1.0F)).store(weights + i);
    }
}

void choose_weights(const float* values, const float* importance, int count, float* weights) {
    normalize_importance(importance, count, weights);

    // Plain least squares clips the largest values and shrinks the rest, and a model suffers more from that bias
    // than from noise of the same size. So a value counts for more the further it stands out.
    constexpr float emphasis = 0.5F;
    Lanes squares;
    for (int i = 0; i < count; i += Lanes::count) squares += Lanes::load(values + i) * Lanes::load(values + i);
    const float slope = emphasis * reciprocal_or_zero(std::sqrt(sum(squares) / static_cast<float>(count)));
    for (int i = 0; i < count; i += Lanes::count) {
        (Lanes::load(weights + i) * (1.0F + slope * abs(Lanes::load(values + i)))).store(weights + i);
    }
}

}  // namespace tenon
