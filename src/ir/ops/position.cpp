#include "ir/ops/position.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

/// The pairs in one pass through all the sections.
int64_t cycle_length(const Rope& rope) {
    return int64_t{rope.sections[0]} + rope.sections[1] + rope.sections[2] + rope.sections[3];
}

/// Which of a token's coordinates the pair at `place` in the cycle follows.
int coordinate_at(const Rope& rope, int64_t place) {
    if (rope.mode == RopeMode::interleaved_sections) {
        const auto turn = static_cast<int>(place % 3);
        return place / 3 < rope.sections[turn] ? turn : 3;
    }
    int coordinate = 0;
    while (place >= rope.sections[coordinate]) place -= rope.sections[coordinate++];
    return coordinate;
}

}  // namespace

TensorType Rope::result(const Input& x, const Input& positions, const OptionalInput& factors) const {
    require(mode >= RopeMode::adjacent && mode <= RopeMode::vision, "there is no mode {}", static_cast<int>(mode));
    require(dims >= 0 && dims % 2 == 0 && 2 * pairs() <= x.shape[0], "cannot turn {} dimensions of {} in pairs", dims,
            x);
    require(offset >= 0 && offset <= x.shape[0] - 2 * pairs(),
            "rows of {} do not have {} dimensions from element {} on", x, dims, offset);
    require_type(positions, Type::i32, "the positions");
    const int64_t count = product(x.shape[2], coordinates());
    require(positions.shape == Shape{count, 1, 1, 1}, "{} has {} tokens, which need a vector of {} positions, not {}",
            x, x.shape[2], count, positions);
    if (coordinates() > 1) {
        require(*std::min_element(sections.begin(), sections.end()) >= 0 && cycle_length(*this) > 0,
                "the sections {}, {}, {} and {} must not be negative or all zero", sections[0], sections[1],
                sections[2], sections[3]);
    }
    if (factors) {
        require_type(*factors, Type::f32, "the frequency factors");
        require(!factors->empty() && factors->shape[0] >= pairs(), "{} pairs need a frequency factor each, not {}",
                pairs(), *factors);
    }
    return x;
}

std::array<float, 2> Rope::blended_pairs() const {
    // Pair p has the wavelength 2 pi base^(2p / dims).
    const auto pair_that_turns = [this](float times) {
        const float wavelength = static_cast<float>(original_context) / (times * 2 * std::numbers::pi_v<float>);
        return static_cast<float>(dims) * std::log(wavelength) / (2 * std::log(base));
    };
    const float first = pair_that_turns(beta_fast);
    const float last = pair_that_turns(beta_slow);
    return {std::max(rounds_blend ? std::floor(first) : first, 0.0f),
            std::min(rounds_blend ? std::ceil(last) : last, static_cast<float>(dims - 1))};
}

void Rope::rotations(const std::array<int32_t, 4>& position, const float* factors, std::span<float> cosines,
                     std::span<float> sines) const {
    const bool yarn = extrapolation != 0;
    const auto [blend_first, blend_last] = yarn ? blended_pairs() : std::array<float, 2>{};
    const float blend_width = std::max(blend_last - blend_first, 0.001f);
    const float length = yarn ? magnitude * (1 - 0.1f * std::log(frequency_scale)) : magnitude;

    // Angles shrink by repeated multiplication in single precision, as in ggml. At large positions the rounding is a
    // visible part of the angle, and caches that clients have saved contain it.
    const float ratio = std::pow(base, -2.0f / static_cast<float>(dims));
    std::array<float, 4> angles{};
    std::copy_n(position.begin(), coordinates(), angles.begin());

    int coordinate = 0;
    for (int64_t pair = 0; pair < pairs(); ++pair) {
        if (coordinates() > 1) {
            const int64_t place = pair % cycle_length(*this);
            const int next = coordinate_at(*this, place);
            const bool starts_run = place == 0 || next != coordinate;
            if (mode == RopeMode::vision && starts_run) angles[next] = static_cast<float>(position[next]);
            coordinate = next;
        }
        const float unscaled = factors != nullptr ? angles[coordinate] / factors[pair] : angles[coordinate];
        float angle = unscaled * frequency_scale;
        if (yarn) {
            const float progress = std::clamp((static_cast<float>(pair) - blend_first) / blend_width, 0.0f, 1.0f);
            const float escape = (1 - progress) * extrapolation;
            angle = angle * (1 - escape) + unscaled * escape;
        }
        cosines[pair] = std::cos(angle) * length;
        sines[pair] = std::sin(angle) * (inverse ? -length : length);
        for (float& each : angles) each *= ratio;
    }
}

TensorType TimestepEmbedding::result(const Input& timesteps) const {
    require(dims >= 0, "cannot embed {} in {} dimensions", timesteps, dims);
    require(timesteps.shape[0] == 0 || !timesteps.empty(), "the time steps {} are empty", timesteps);
    return {Type::f32, {dims, timesteps.shape[0], 1, 1}};
}

TensorType Arange::result() const {
    const float count = std::ceil((stop - start) / step);
    require(count >= 0 && count < 0x1p60f, "steps of {} do not lead from {} to {}", step, start, stop);
    return {Type::f32, {static_cast<int64_t>(count), 1, 1, 1}};
}

TensorType GetRelativePositions::result(const Input& table) const {
    require(table.shape[1] % 2 == 1, "the table {} must have an odd number of rows", table);
    require(table.shape[0] == 0 || !table.empty(), "the table {} is empty", table);
    const int64_t side = table.shape[1] / 2 + 1;
    return {Type::f16, {table.shape[0], side, side, 1}};
}

TensorType AddRelativePositions::result(const Input& scores, const Input& column_bias, const Input& row_bias) const {
    require_same_shape(column_bias, row_bias);
    const Shape& bias = row_bias.shape;
    require_shape(scores, {product(bias[0], bias[0]), bias[1] * bias[2], bias[3], 1}, "for these biases, the scores");
    return scores;
}

}  // namespace tenon::ir
