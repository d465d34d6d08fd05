#pragma once

#include "backends/cuda/module/kernels/float_vector.cuh"
#include "backends/cuda/module/kernels/softmax.cuh"

// What the kernels of flash attention share. A block goes through a span of the keys with a running softmax. If there
// are several spans, a second kernel merges their results.
namespace tenon::cuda {

/// A softmax in progress: the largest score so far, and the sum of the weights relative to it.
struct RunningSoftmax {
    float largest;
    float total;
};

/// What the spans leave to be merged, for each row of the output.
struct Spans {
    int count;
    int keys;
    RunningSoftmax* softmaxes = nullptr;
    float* sums = nullptr;
};

struct AttentionOperands {
    Tensor q;
    Tensor k;
    /// [dv, key, head, sequence], whatever its strides.
    Tensor v;
    /// [dv, head, query, sequence], likewise.
    Tensor out;
    ScoreBias bias;
    float scale;
    float softcap;
    float mask_scale;
    /// The weight of the largest score: 2^-ir::Attention::headroom. A kernel that takes only F16 values can use 1.
    float top_weight;
    Spans spans;
    /// How many each query attends to.
    int key_count;
    /// May be absent.
    Indices key_rows;

    /// The row of the keys and of the values for one of a sequence's keys.
    __device__ int row_of(int key, int sequence) const {
        return key_rows.tensor ? std::max(key_rows(key, sequence), 0) : key;
    }

    /// Of the keys or the values, whose heads and sequences each serve a run of those of `q`.
    __device__ const std::byte* start_of(const Tensor& shared, int head, int sequence) const {
        return shared.row({0, 0, head / (q.shape[2] / shared.shape[2]), sequence / (q.shape[3] / shared.shape[3])});
    }

    /// A key that the mask hides stays hidden, even if its product is a NaN.
    __device__ float score_of(float product, float masking) const {
        if (masking == -INFINITY) return masking;
        product *= scale;
        return masking + (softcap != 0 ? softcap * tanhf(product / softcap) : product);
    }

    /// Stores what a span gives for one element of the result. `query` is a place in `q`.
    __device__ void store(const Place& query, int span, int element, float sum, RunningSoftmax softmax) const {
        if (spans.count == 1) return out.store({element, query[2], query[1], query[3]}, share_of(sum, softmax.total));
        const int64_t slot = ((int64_t{query[3]} * q.shape[1] + query[1]) * q.shape[2] + query[2]) * spans.count + span;
        spans.sums[slot * out.shape[0] + element] = sum;
        if (element == 0) spans.softmaxes[slot] = softmax;
    }
};

struct MergeSpans {
    Spans spans;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int64_t first = int64_t{index / out.shape[0]} * spans.count;
        const int64_t end = first + spans.count;
        float largest = -INFINITY;
        for (int64_t slot = first; slot < end; ++slot) largest = fmaxf(largest, spans.softmaxes[slot].largest);
        float sum = 0;
        float total = 0;
        for (int64_t slot = first; slot < end; ++slot) {
            const float weight = weight_of(spans.softmaxes[slot].largest, largest);
            sum = fmaf(weight, spans.sums[slot * out.shape[0] + place[0]], sum);
            total = fmaf(weight, spans.softmaxes[slot].total, total);
        }
        out.store(place, share_of(sum, total));
    }
};

}  // namespace tenon::cuda
