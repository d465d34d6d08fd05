#pragma once

#include <cmath>

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// A thread works out one pair's angle for one token, and turns that pair in a few heads.
struct Rotate {
    static constexpr int heads_per_thread = 4;

    ir::Rope op;
    Tensor x;
    Tensor positions;
    Tensor factors;
    Tensor out;
    int pairs;
    int pair_step;
    int partner_offset;
    /// Between the frequencies of neighbouring pairs.
    float ratio;
    float length;
    float blend_first;
    float blend_width;

    /// The coordinate that a pair follows, and how many times its frequency has been multiplied by `ratio`.
    struct Frequency {
        int coordinate;
        int steps;
    };

    __device__ Frequency frequency_of(int pair) const {
        if (op.mode == ir::RopeMode::adjacent || op.mode == ir::RopeMode::halves) return {0, pair};
        int64_t place = pair % (int64_t{op.sections[0]} + op.sections[1] + op.sections[2] + op.sections[3]);
        if (op.mode == ir::RopeMode::interleaved_sections) {
            const auto turn = static_cast<int>(place % 3);
            return {place / 3 < op.sections[turn] ? turn : 3, pair};
        }
        int coordinate = 0;
        while (place >= op.sections[coordinate]) place -= op.sections[coordinate++];
        return {coordinate, op.mode == ir::RopeMode::vision ? static_cast<int>(place) : pair};
    }

    __device__ float angle_of(int pair, int token) const {
        const Frequency frequency = frequency_of(pair);
        float angle = positions.load({frequency.coordinate * out.shape[2] + token, 0, 0, 0});
        // A power would round differently from ir::Rope::rotations, and visibly so at large positions.
        for (int step = 0; step < frequency.steps; ++step) angle *= ratio;
        if (factors) angle /= factors.load({pair, 0, 0, 0});
        if (op.extrapolation == 0) return angle * op.frequency_scale;
        const float escape = (1 - fminf(fmaxf((pair - blend_first) / blend_width, 0), 1)) * op.extrapolation;
        return angle * op.frequency_scale * (1 - escape) + angle * escape;
    }

    /// The elements that are only copied are taken two at a time as well.
    constexpr int threads_per_row() const { return divide_up(out.shape[0], 2); }
    constexpr int head_groups() const { return divide_up(out.shape[1], heads_per_thread); }

    __device__ void operator()(int index) const {
        const int pair = index % threads_per_row();
        const int first_head = index / threads_per_row() % head_groups() * heads_per_thread;
        const int matrix = index / threads_per_row() / head_groups();
        const int token = matrix % out.shape[2];
        const bool turns = pair < pairs;
        const float angle = turns ? angle_of(pair, token) : 0;
        const float cosine = cosf(angle) * length;
        const float sine = sinf(angle) * (op.inverse ? -length : length);

        Place first{turns ? pair * pair_step : 2 * pair, first_head, token, matrix / out.shape[2]};
        Place second = first;
        second[0] = std::min(first[0] + (turns ? partner_offset : 1), out.shape[0] - 1);
        for (int head = first_head; head < std::min(first_head + heads_per_thread, out.shape[1]); ++head) {
            first[1] = second[1] = head;
            const float a = x.load(first);
            const float b = x.load(second);
            out.store(first, turns ? fmaf(a, cosine, -b * sine) : a);
            out.store(second, turns ? fmaf(a, sine, b * cosine) : b);
        }
    }
};

inline constexpr OpKernel rope_kernel{
    [](const Step& step) { return is_float(step.out().type) && is_countable(step.out()); },
    [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::Rope>();
        const bool yarn = op.extrapolation != 0;
        const auto blend = yarn ? op.blended_pairs() : std::array<float, 2>{};
        const Rotate kernel{op,
                            step.in(0),
                            step.in(1),
                            step.in(2),
                            step.out(),
                            static_cast<int>(op.pairs()),
                            static_cast<int>(op.pair_step()),
                            static_cast<int>(op.partner_offset()),
                            std::pow(op.base, -2.0F / static_cast<float>(op.dims)),
                            yarn ? op.magnitude * (1 - 0.1F * std::log(op.frequency_scale)) : op.magnitude,
                            blend[0],
                            std::max(blend[1] - blend[0], 0.001F)};
        const Place& shape = kernel.out.shape;
        launch_each(stream, kernel.threads_per_row() * kernel.head_groups() * shape[2] * shape[3], kernel);
    }};

}  // namespace tenon::cuda
