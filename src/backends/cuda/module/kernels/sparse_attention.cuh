#pragma once

#include "backends/cuda/module/kernels/float_vector.cuh"
#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// A thread scores one key for one query, several heads at a time. A warp's threads read the same queries.
struct ScoreKeys {
    static constexpr int heads_at_once = 8;

    Tensor q;
    Tensor k;
    Tensor weights;
    Tensor mask;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int heads = q.shape[1];
        const std::byte* const key = k.row({0, 0, place[0], place[3]});
        const float bias = mask.load(mask.repeated(place));
        float score = bias;
        for (int first = 0; first < heads && bias != -INFINITY; first += heads_at_once) {
            float matches[heads_at_once] = {};
            for (int element = 0; element < q.shape[0]; element += 8) {
                const FloatVector part = load_vector(k, {key, element});
#pragma unroll
                for (int i = 0; i < heads_at_once; ++i) {
                    const Place query{element, std::min(first + i, heads - 1), place[1], place[3]};
                    matches[i] = dot(load_vector(q, part_at(q, query)), part, matches[i]);
                }
            }
#pragma unroll
            for (int i = 0; i < heads_at_once; ++i) {
                if (first + i >= heads) break;
                score = fmaf(matches[i] < 0 ? 0 : matches[i], weights.load({first + i, place[1], 0, place[3]}), score);
            }
        }
        out.store(place, score);
    }
};

inline constexpr OpKernel indexer_kernel{
    [](const Step& step) {
        return is_float(step.in(0).type) && is_readable(step.in(1).type) && is_countable(step.out());
    },
    [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(),
                    ScoreKeys{step.in(0), step.in(1), step.in(2), step.in(3), step.out()});
    }};

/// A block has a row.
struct KeepPickedCells {
    Tensor mask;
    Tensor picks;
    Tensor scores;
    Tensor blocks;
    Tensor extra;
    Tensor out;

    __device__ void operator()() const {
        const Place row = out.place_of_row(block_index());
        const auto in_row = [&](int element) { return Place{element, row[1], row[2], row[3]}; };
        const auto keep = [&](int cell) {
            if (cell >= 0 && cell < out.shape[0]) out.store(in_row(cell), mask.load(mask.repeated(in_row(cell))));
        };
        for (int cell = thread_index(); cell < out.shape[0]; cell += thread_count()) out.store(in_row(cell), -INFINITY);
        __syncthreads();

        const int pick_limit = blocks ? blocks.shape[1] : scores ? scores.shape[0] : out.shape[0];
        for (int i = thread_index(); i < picks.shape[0]; i += thread_count()) {
            const int pick = at<int32_t>(picks.address(in_row(i)));
            if (pick < 0 || pick >= pick_limit || (scores && !(scores.load(in_row(pick)) > -INFINITY))) continue;
            if (!blocks) keep(pick);
            for (int member = 0; blocks && member < blocks.shape[0]; ++member)
                keep(at<int32_t>(blocks.address({member, pick, 0, 0})));
        }
        for (int i = thread_index(); extra && i < extra.shape[0]; i += thread_count())
            keep(at<int32_t>(extra.address(in_row(i))));
    }
};

inline constexpr OpKernel top_k_mask_kernel{
    [](const Step& step) { return is_float(step.out().type); },
    [](const Step& step, const Stream& stream) {
        launch(stream, step.out().rows(), threads_for(step.out().shape[0]),
               KeepPickedCells{step.in(0), step.in(1), step.in(2), step.in(3), step.in(4), step.out()});
    }};

}  // namespace tenon::cuda
