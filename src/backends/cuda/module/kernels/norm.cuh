#pragma once

#include "backends/cuda/module/kernels/eight.cuh"
#include "backends/cuda/module/kernels/launch.cuh"
#include "ir/fusion.h"

namespace tenon::cuda {

/// A tensor whose rows are perhaps normalised, scaled and shifted as a block of threads reads them.
struct NormedRows {
    enum class Kind { none, rms, centered, length };

    Tensor x;
    Kind kind = Kind::none;
    float epsilon = 0;
    Tensor weight = {};
    Tensor bias = {};

    struct Row {
        Place place;
        float mean = 0;
        float factor = 1;
    };

    /// The whole block must call.
    __device__ Row measure(int index) const {
        Row row{x.place_of_row(index)};
        if (kind == Kind::none) return row;
        if (kind == Kind::centered) row.mean = sum_of_powers(row, false) / x.shape[0];
        const float squares = sum_of_powers(row, true);
        row.factor =
            1 / (kind == Kind::length ? fmaxf(sqrtf(squares), epsilon) : sqrtf(squares / x.shape[0] + epsilon));
        return row;
    }

    /// Elements past the end of the row are zero.
    __device__ Eight load(const Row& row, int first) const {
        Eight values = deviations(row, first);
        if (kind == Kind::none) return values;
        for (float& value : values) value *= row.factor;
        if (weight) {
            const Eight weights = load_eight(weight, {weight.row(weight.repeated(row.place)), first});
            for (int i = 0; i < 8; ++i) values[i] *= weights[i];
        }
        if (bias) {
            const Eight biases = load_eight(bias, {bias.row(bias.repeated(row.place)), first});
            for (int i = 0; i < 8; ++i) values[i] += biases[i];
        }
        return values;
    }

    /// One element of a row that has a weight.
    __device__ float element(const Row& row, int index) const {
        const Place place{index, row.place[1], row.place[2], row.place[3]};
        const float value = (x.load(place) - row.mean) * row.factor * weight.load(weight.repeated(place));
        return bias ? value + bias.load(bias.repeated(place)) : value;
    }

    __device__ Eight deviations(const Row& row, int first) const {
        Eight values = load_eight(x, {x.row(row.place), first});
        for (int i = 0; i < 8; ++i) values[i] -= first + i < x.shape[0] ? row.mean : 0;
        return values;
    }

    __device__ float sum_of_powers(const Row& row, bool squares) const {
        float sum = 0;
        for (int first = 8 * thread_index(); first < x.shape[0]; first += 8 * thread_count()) {
            for (const float value : deviations(row, first)) sum = fmaf(value, squares ? value : 1, sum);
        }
        return across_block<Sum>(sum);
    }
};

inline NormedRows normed_rows(const Step& step, const ir::ScaledNorm& norm) {
    return {step.view(norm.input), norm.centered ? NormedRows::Kind::centered : NormedRows::Kind::rms, norm.epsilon,
            step.view(norm.weight), step.view(norm.bias)};
}

inline bool accepts_norm(const Step& step, const ir::ScaledNorm& norm) {
    const auto has_whole_rows = [&](ir::TensorId id) {
        return id == ir::none ||
               (is_float(step.view(id).type) && step.view(id).shape[0] == step.view(norm.input).shape[0]);
    };
    return has_whole_rows(norm.input) && has_whole_rows(norm.weight) && has_whole_rows(norm.bias);
}

struct NormRows {
    NormedRows in;
    /// Its rows may be longer than those of the input, by less than an Eight.
    Tensor out;

    __device__ void operator()() const {
        const NormedRows::Row row = in.measure(block_index());
        Place place = row.place;
        for (place[0] = 8 * thread_index(); place[0] < out.shape[0]; place[0] += 8 * thread_count()) {
            store_eight(out, place, in.load(row, place[0]));
        }
    }
};

inline void norm_rows(const Stream& stream, const NormedRows& in, const device::View& out) {
    launch(stream, out.rows(), threads_for(eights_in(out.shape[0])), NormRows{in, out});
}

inline constexpr OpKernel norm_kernel{
    [](const Step& step) { return accepts_norm(step, ir::read_scaled_norm(step.ops)); },
    [](const Step& step, const Stream& stream) {
        norm_rows(stream, normed_rows(step, ir::read_scaled_norm(step.ops)), step.out());
    }};

inline constexpr OpKernel l2_norm_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        norm_rows(stream, {step.in(0), NormedRows::Kind::length, step.parameters<ir::L2Norm>().epsilon}, step.out());
    }};

}  // namespace tenon::cuda
