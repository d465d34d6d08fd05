#pragma once

#include <cmath>

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// A rotation, with its magnitude.
struct Turn {
    float cosine;
    float sine;

    __device__ std::array<float, 2> operator()(float a, float b) const {
        return {fmaf(a, cosine, -b * sine), fmaf(a, sine, b * cosine)};
    }
};

/// The pairs of a Rope's rows, and their angles. The elements that are only copied count as pairs too, and come last.
struct Rotation {
    ir::Rope op{};
    Tensor positions;
    Tensor factors;
    int tokens = 0;
    int pairs_per_row = 0;
    int turned_pairs = 0;
    int pair_step = 0;
    int partner_offset = 0;
    /// Between the frequencies of neighbouring pairs.
    float ratio = 0;
    float length = 0;
    float blend_first = 0;
    float blend_width = 0;

    Rotation() = default;
    Rotation(const Step& step, const ir::Op& rope)
        : op(rope.operation.as<ir::Rope>()),
          positions(step.view(rope.inputs[1])),
          factors(step.view(rope.inputs[2])),
          tokens(static_cast<int>(step.view(rope.output).shape[2])),
          pairs_per_row(static_cast<int>(divide_up(step.view(rope.output).shape[0], 2))),
          turned_pairs(static_cast<int>(op.pairs())),
          pair_step(static_cast<int>(op.pair_step())),
          partner_offset(static_cast<int>(op.partner_offset())),
          ratio(std::pow(op.base, -2.0F / static_cast<float>(op.dims))),
          length(op.magnitude) {
        if (op.extrapolation == 0) return;
        length *= 1 - 0.1F * std::log(op.frequency_scale);
        const std::array<float, 2> blend = op.blended_pairs();
        blend_first = blend[0];
        blend_width = std::max(blend[1] - blend[0], 0.001F);
    }

    __device__ std::array<int, 2> elements_of(int pair) const {
        if (pair >= turned_pairs) return {2 * pair, 2 * pair + 1};
        return {pair * pair_step, pair * pair_step + partner_offset};
    }

    /// What an angle is made from. Reading it is a step of its own, so that other loads can be under way meanwhile.
    struct Source {
        int pair;
        /// How many times its frequency is multiplied by `ratio`.
        int steps;
        int32_t position;
        float factor;
    };

    __device__ Source read(int pair, int token) const {
        const Frequency frequency = frequency_of(pair);
        return {pair, frequency.steps, at<int32_t>(positions.address({frequency.coordinate * tokens + token, 0, 0, 0})),
                factors ? at<float>(factors.address({pair, 0, 0, 0})) : 1};
    }

    __device__ Turn turn(const Source& source) const {
        const float angle = angle_of(source);
        return {cosf(angle) * length, sinf(angle) * (op.inverse ? -length : length)};
    }

private:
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

    __device__ float angle_of(const Source& source) const {
        auto angle = static_cast<float>(source.position);
        // A power would round differently from ir::Rope::rotations, and visibly so at large positions.
        for (int step = 0; step < source.steps; ++step) angle *= ratio;
        angle /= source.factor;
        if (op.extrapolation == 0) return angle * op.frequency_scale;
        const float escape = (1 - fminf(fmaxf((source.pair - blend_first) / blend_width, 0), 1)) * op.extrapolation;
        return angle * op.frequency_scale * (1 - escape) + angle * escape;
    }
};

/// A thread works out one pair's angle for one token, and turns that pair in a few heads.
struct Rotate {
    static constexpr int heads_per_thread = 4;

    Rotation rotation;
    Tensor x;
    Tensor out;

    constexpr int head_groups() const { return divide_up(out.shape[1], heads_per_thread); }

    /// Elements are counted from the first that is turned, and round the row's end to those before it.
    __device__ int from_offset(int element) const {
        const int after = out.shape[0] - rotation.op.offset;
        return element < after ? element + rotation.op.offset : element - after;
    }

    __device__ void operator()(int index) const {
        const int pair = index % rotation.pairs_per_row;
        const int first_head = index / rotation.pairs_per_row % head_groups() * heads_per_thread;
        const int matrix = index / rotation.pairs_per_row / head_groups();
        const int token = matrix % out.shape[2];
        const bool turns = pair < rotation.turned_pairs;
        const Turn turn = turns ? rotation.turn(rotation.read(pair, token)) : Turn{};

        const std::array<int, 2> elements = rotation.elements_of(pair);
        Place first{from_offset(elements[0]), first_head, token, matrix / out.shape[2]};
        Place second = first;
        second[0] = from_offset(std::min(elements[1], out.shape[0] - 1));
        for (int head = first_head; head < std::min(first_head + heads_per_thread, out.shape[1]); ++head) {
            first[1] = second[1] = head;
            std::array<float, 2> values{x.load(first), x.load(second)};
            if (turns) values = turn(values[0], values[1]);
            out.store(first, values[0]);
            out.store(second, values[1]);
        }
    }
};

inline constexpr OpKernel rope_kernel{
    [](const Step& step) { return is_float(step.out().type) && is_countable(step.out()); },
    [](const Step& step, const Stream& stream) {
        const Rotate kernel{{step, step.ops.front()}, step.in(0), step.out()};
        const Place& shape = kernel.out.shape;
        launch_each(stream, kernel.rotation.pairs_per_row * kernel.head_groups() * shape[2] * shape[3], kernel);
    }};

}  // namespace tenon::cuda
