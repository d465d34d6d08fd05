#pragma once

#include "backends/cuda/module/kernels/float_vector.cuh"
#include "backends/cuda/module/kernels/launch.cuh"
#include "ir/conditioning.h"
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

    /// An element's deviation is x * prescale - mean - rest_of_mean.
    struct Row {
        Place place;
        float prescale = 1;
        float mean = 0;
        float rest_of_mean = 0;
        float factor = 1;

        __device__ float deviation(float value) const { return fmaf(value, prescale, -mean) - rest_of_mean; }
    };

    /// The whole block must call.
    __device__ Row measure(int index) const {
        Row row{x.place_of_row(index)};
        if (kind == Kind::none) return row;
        row.mean = mean_deviation(row);
        float spread = spread_of(row);
        if (!ir::is_well_conditioned(row.mean, spread)) {
            row = {row.place, prescale_for(largest_in(row))};
            // The second round makes the mean of equal elements exact, and the third finds what a float cannot hold.
            for (int round = 0; round < 2; ++round) row.mean += mean_deviation(row);
            row.rest_of_mean = mean_deviation(row);
            spread = spread_of(row);
            // Beside large elements a prescaled epsilon vanishes, yet it must still keep zero from being divided by.
            if (spread == 0 && epsilon > 0) spread = 1;
        }
        row.factor = 1 / spread;
        return row;
    }

    /// A power of two that brings a row with this largest magnitude near 1, unless epsilon outweighs the row.
    __device__ float prescale_for(float largest) const {
        const float size = fmaxf(largest, kind == Kind::length ? epsilon : sqrtf(epsilon));
        return 1 / __uint_as_float(__float_as_uint(fminf(fmaxf(size, 0x1p-120F), 0x1p120F)) & 0x7f800000U);
    }

    /// Elements past the end of the row are zero.
    __device__ FloatVector load(const Row& row, int first) const {
        FloatVector values = deviations(row, first);
        if (kind == Kind::none) return values;
        for (float& value : values) value *= row.factor;
        if (weight) {
            const FloatVector weights = load_vector(weight, {weight.row(weight.repeated(row.place)), first});
            for (int i = 0; i < 8; ++i) values[i] *= weights[i];
        }
        if (bias) {
            const FloatVector biases = load_vector(bias, {bias.row(bias.repeated(row.place)), first});
            for (int i = 0; i < 8; ++i) values[i] += biases[i];
        }
        return values;
    }

    /// One element of a row that has a weight.
    __device__ float element(const Row& row, int index) const {
        const Place place{index, row.place[1], row.place[2], row.place[3]};
        const float value = row.deviation(x.load(place)) * row.factor * weight.load(weight.repeated(place));
        return bias ? value + bias.load(bias.repeated(place)) : value;
    }

    __device__ FloatVector deviations(const Row& row, int first) const {
        FloatVector values = load_vector(x, {x.row(row.place), first});
        for (int i = 0; i < 8; ++i) values[i] = first + i < x.shape[0] ? row.deviation(values[i]) : 0;
        return values;
    }

    /// Combines `term(deviation)` over a row.
    template <class Combine, class Term>
    __device__ float fold(const Row& row, Term term) const {
        float total = 0;
        for (int first = 8 * thread_index(); first < x.shape[0]; first += 8 * thread_count()) {
            for (const float value : deviations(row, first)) total = Combine()(total, term(value));
        }
        return across_block<Combine>(total);
    }

    __device__ float largest_in(const Row& row) const {
        return fold<Largest>({row.place}, [](float value) { return fabsf(value); });
    }

    __device__ float mean_deviation(const Row& row) const {
        return kind == Kind::centered ? fold<Sum>(row, [](float value) { return value; }) / x.shape[0] : 0;
    }

    __device__ float spread_of(const Row& row) const {
        const float squares = fold<Sum>(row, [](float value) { return value * value; });
        return kind == Kind::length ? fmaxf(sqrtf(squares), epsilon * row.prescale)
                                    : sqrtf(squares / x.shape[0] + epsilon * row.prescale * row.prescale);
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
    /// Its rows may be longer than those of the input, by less than a FloatVector.
    Tensor out;

    __device__ void operator()() const {
        const NormedRows::Row row = in.measure(block_index());
        Place place = row.place;
        for (place[0] = 8 * thread_index(); place[0] < out.shape[0]; place[0] += 8 * thread_count()) {
            store_vector(out, place, in.load(row, place[0]));
        }
    }
};

inline void norm_rows(const Stream& stream, const NormedRows& in, const device::View& out) {
    launch(stream, out.rows(), threads_for(vectors_in(out.shape[0])), NormRows{in, out});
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
