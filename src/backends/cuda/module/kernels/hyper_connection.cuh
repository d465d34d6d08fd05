#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// A block has a token, and a thread one element of its square.
struct MixingWeights {
    Tensor mixes;
    Tensor scale;
    Tensor base;
    Tensor out;
    ir::HyperConnectionWeights op;

    __device__ void operator()() const {
        __shared__ float square[most_threads];
        const int n = out.shape[0];
        const int own = std::min(thread_index(), n * n - 1);
        const int to = own % n;
        const int from = own / n;
        float value = mixes.load({2 * n + own, block_index(), 0, 0}) * scale.load({2, 0, 0, 0}) +
                      base.load({2 * n + own, 0, 0, 0});
        const auto fold = [&](auto combine, bool along_to, float result) {
            square[thread_index()] = value;
            __syncthreads();
            for (int i = 0; i < n; ++i) result = combine(result, square[along_to ? from * n + i : i * n + to]);
            __syncthreads();
            return result;
        };
        value = expf(value - fold(Largest(), true, -INFINITY));
        value = value / fold(Sum(), true, 0) + op.epsilon;
        for (int iteration = 0; iteration < op.iterations; ++iteration) {
            if (iteration > 0) value /= fold(Sum(), true, op.epsilon);
            value /= fold(Sum(), false, op.epsilon);
        }
        if (own == thread_index()) out.store({to, from, block_index(), 0}, value);
    }
};

inline constexpr OpKernel mixing_weights_kernel{
    [](const Step& step) { return has_only_floats(step) && step.out().shape[0] * step.out().shape[1] <= most_threads; },
    [](const Step& step, const Stream& stream) {
        const device::View out = step.out();
        launch(stream, out.shape[2], threads_for(out.shape[0] * out.shape[1]),
               MixingWeights{step.in(0), step.in(1), step.in(2), out, step.parameters<ir::HyperConnectionWeights>()});
    }};

struct ReadStreams {
    Tensor streams;
    Tensor weights;
    Tensor out;
    ir::HyperConnectionRead op;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        float sum = 0;
        for (int stream = 0; stream < streams.shape[1]; ++stream) {
            const Place source{place[0], stream, place[1], 0};
            const float weight =
                op.gated ? 1 / (1 + expf(-weights.load(source))) : weights.load({stream, place[1], 0, 0});
            sum = fmaf(streams.load(source), weight, sum);
        }
        out.store(place, sum * op.scale);
    }
};

inline constexpr OpKernel read_streams_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(),
                    ReadStreams{step.in(0), step.in(1), step.out(), step.parameters<ir::HyperConnectionRead>()});
    }};

struct WriteStreams {
    Tensor x;
    Tensor streams;
    Tensor shares;
    Tensor mixing;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int to = place[1];
        const int token = place[2];
        float sum = x.load({place[0], token, 0, 0}) * shares.load({to, token, 0, 0});
        if (!mixing) return out.store(place, sum + streams.load(place));
        for (int from = 0; from < mixing.shape[1]; ++from)
            sum = fmaf(streams.load({place[0], from, token, 0}), mixing.load({to, from, token, 0}), sum);
        out.store(place, sum);
    }
};

inline constexpr OpKernel write_streams_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(),
                    WriteStreams{step.in(0), step.in(1), step.in(2), step.in(3), step.out()});
    }};

}  // namespace tenon::cuda
