#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

struct Convolve {
    Tensor x;
    Tensor taps;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int channel = place[0];
        float sum = 0;
        for (int tap = 0; tap < taps.shape[0]; ++tap) {
            sum = fmaf(taps.load({tap, channel, 0, 0}), x.load({place[1] + tap, channel, place[2], 0}), sum);
        }
        out.store(place, sum);
    }
};

inline constexpr OpKernel ssm_conv_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(), Convolve{step.in(0), step.in(1), step.out()});
    }};

/// A warp keeps one row of a head's state in its registers through all the tokens.
struct SelectiveScan {
    static constexpr int warps = 4;
    static constexpr int per_lane = 8;
    static constexpr int longest_row = per_lane * warp_size;

    Tensor states;
    Tensor x;
    Tensor dt;
    Tensor a;
    Tensor b;
    Tensor c;
    Indices ids;
    float* out;
    int snapshots;

    __device__ void operator()() const {
        const int n = states.shape[0];
        const int d = x.shape[0];
        const int heads = x.shape[1];
        const int tokens = x.shape[2];
        const int state_rows = d * heads * x.shape[3];
        const int index = block_index() * warps + warp_index();
        if (index >= state_rows) return;
        const int j = index % d;
        const int head = index / d % heads;
        const int sequence = index / d / heads;
        const int group = head / (heads / b.shape[1]);
        const int start = ids(sequence, 0);
        if (start < 0) return;
        const auto for_own = [&](auto visit) {
#pragma unroll
            for (int i = 0; i < per_lane; ++i) {
                if (i * warp_size + lane_index() < n) visit(i, i * warp_size + lane_index());
            }
        };

        float state[per_lane] = {};
        for_own([&](int i, int element) { state[i] = states.load({element, j, head, start}); });
        for (int token = 0; token < tokens; ++token) {
            const float raw = dt.load({head, token, sequence, 0});
            const float time = fmaxf(raw, 0) + log1pf(expf(-fabsf(raw)));
            const float intake = time * x.load({j, head, token, sequence});
            float y = 0;
            for_own([&](int i, int element) {
                const Place shared{element, group, token, sequence};
                const float decay = expf(time * a.load({a.shape[0] == 1 ? 0 : element, head, 0, 0}));
                state[i] = fmaf(state[i], decay, intake * b.load(shared));
                y = fmaf(state[i], c.load(shared), y);
            });
            y = across_lanes<Sum>(y);
            if (lane_index() == 0) out[((sequence * tokens + token) * heads + head) * d + j] = y;
            const int age = tokens - 1 - token;
            if (age >= snapshots) continue;
            for_own([&](int i, int element) {
                out[state_rows * tokens + (age * state_rows + index) * n + element] = state[i];
            });
        }
    }
};

inline constexpr OpKernel ssm_scan_kernel{
    [](const Step& step) {
        return is_countable(step.out()) && step.out().is_dense() && step.in(0).shape[0] <= SelectiveScan::longest_row;
    },
    [](const Step& step, const Stream& stream) {
        const device::View x = step.in(1);
        launch(stream, divide_up(x.elements() / x.shape[2], SelectiveScan::warps), SelectiveScan::warps * warp_size,
               SelectiveScan{step.in(0), x, step.in(2), step.in(3), step.in(4), step.in(5),
                             indices_of(step.in(6), step.in(0).shape[3], stream), step.out().row<float>(0),
                             step.parameters<ir::SsmScan>().snapshots});
    }};

/// The rows of a head's state are independent, so a warp keeps one in its registers through all the tokens.
struct DeltaRule {
    static constexpr int warps = 4;
    static constexpr int per_lane = 8;
    static constexpr int longest_row = per_lane * warp_size;

    Tensor q;
    Tensor k;
    Tensor v;
    Tensor gate;
    Tensor beta;
    Tensor states;
    float* out;
    ir::GatedDeltaNet op;

    using Row = std::array<float, per_lane>;

    /// This lane's share of the `d` floats of `tensor` from `place` on, and zeros after them.
    __device__ Row load_row(const Tensor& tensor, const Place& place) const {
        const std::byte* const start = tensor.address(place);
        Row row;
#pragma unroll
        for (int i = 0; i < per_lane; ++i) {
            const int element = i * warp_size + lane_index();
            row[i] = element < v.shape[0] ? at<float>(start + element * tensor.strides[0]) : 0;
        }
        return row;
    }

    __device__ static float dot(const Row& a, const Row& b) {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < per_lane; ++i) sum = fmaf(a[i], b[i], sum);
        return across_lanes<Sum>(sum);
    }

    __device__ void operator()() const {
        const int d = v.shape[0];
        const int heads = v.shape[1];
        const int tokens = v.shape[2];
        const int sequences = v.shape[3];
        const int state_rows = d * heads * sequences;
        const int index = block_index() * warps + warp_index();
        if (index >= state_rows) return;
        const int j = index % d;
        const int head = index / d % heads;
        const int sequence = index / d / heads;
        const auto shared_row = [&](const Tensor& tensor, int token) {
            return load_row(tensor, {0, head % tensor.shape[1], token, sequence / (sequences / tensor.shape[3])});
        };

        Row state = load_row(states, {(head * d + j) * d, 0, sequence, 0});
        for (int token = 0; token < tokens; ++token) {
            const Place place{0, head, token, sequence};
            const Row key = shared_row(k, token);
            const Row query = shared_row(q, token);
            if (gate.shape[0] == 1) {
                const float decay = expf(gate.load(place));
                for (float& element : state) element *= decay;
            } else {
                const Row gates = load_row(gate, place);
                for (int i = 0; i < per_lane; ++i) state[i] *= expf(gates[i]);
            }
            const float correction = beta.load(place) * (v.load({j, head, token, sequence}) - dot(state, key));
            for (int i = 0; i < per_lane; ++i) state[i] = fmaf(correction, key[i], state[i]);
            const float y = dot(state, query) / sqrtf(d);
            if (lane_index() == 0) out[((sequence * tokens + token) * heads + head) * d + j] = y;

            const int age = tokens - 1 - token;
            if (age >= op.snapshots) continue;
            const auto snapshot = static_cast<int>(op.snapshot_of(age));
            float* const saved = out + state_rows * tokens + (snapshot * state_rows + index) * d;
#pragma unroll
            for (int i = 0; i < per_lane; ++i) {
                if (i * warp_size + lane_index() < d) saved[i * warp_size + lane_index()] = state[i];
            }
        }
    }
};

inline constexpr OpKernel delta_rule_kernel{
    [](const Step& step) {
        return has_only_floats(step) && step.out().is_dense() && step.in(2).shape[0] <= DeltaRule::longest_row &&
               step.parameters<ir::GatedDeltaNet>().state_as_rows(step.in(5));
    },
    [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::GatedDeltaNet>();
        const device::View v = step.in(2);
        const device::View states{*op.state_as_rows(step.in(5)), step.in(5).data};
        launch(stream, divide_up(v.elements() / v.shape[2], DeltaRule::warps), DeltaRule::warps * warp_size,
               DeltaRule{step.in(0), step.in(1), v, step.in(3), step.in(4), states, step.out().row<float>(0), op});
    }};

}  // namespace tenon::cuda
