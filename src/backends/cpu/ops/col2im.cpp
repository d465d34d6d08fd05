// Col2Im1d. With taps numbered phase + stride * lap, the places of one phase are the sum of a row for each lap, each
// shifted by one more step. So the work is two transpositions with sums of long rows between them.

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    return step.input_layout(0).has_dense_rows() && step.layout(step.op().output).has_dense_rows();
}

class Col2ImPhase final : public Phase {
public:
    /// An item is the places that begin in a block of steps, for a block of channels.
    struct Blocks {
        Blocks(const ir::Col2Im1d& op, const ir::Shape& columns, int64_t places)
            : taps(columns[0] / op.channels),
              laps(divide_up(taps, op.stride)),
              channels(std::min<int64_t>(divide_up<int64_t>(64, taps), op.channels)),
              steps(std::clamp<int64_t>(8192 / (channels * std::max<int64_t>(taps, op.stride)), 1, 128)),
              along(divide_up(divide_up(places + op.crop, op.stride), steps)),
              window(steps + laps - 1),
              input_floats(window * channels * taps),
              output_floats(steps * op.stride) {}

        int64_t taps;
        int64_t laps;
        int64_t channels;
        int64_t steps;
        /// How many blocks of steps there are.
        int64_t along;
        /// The steps that reach a block's places.
        int64_t window;
        int64_t input_floats;
        int64_t output_floats;
    };

    Col2ImPhase(const BoundStep& step, const ir::Col2Im1d& op, const Blocks& blocks)
        : Phase(blocks.along * divide_up<int64_t>(op.channels, blocks.channels), 16 * blocks.input_floats,
                row_bytes(Type::f32, 2 * (blocks.input_floats + blocks.output_floats))),
          op_(op),
          blocks_(blocks),
          columns_(step.input(0)),
          out_(step.output()),
          kernels_(step.kernels.rows),
          widen_(widen_for(step.kernels, columns_.type)),
          encode_(step.kernels, out_.type) {}

    void run(int64_t first, int64_t end, Worker& worker) const override {
        float* const by_tap = worker.floats();
        for (int64_t item = first; item < end; ++item) {
            const int64_t first_step = item % blocks_.along * blocks_.steps;
            const int64_t first_channel = item / blocks_.along * blocks_.channels;
            const int64_t channels = std::min(blocks_.channels, op_.channels - first_channel);
            float* const spare = by_tap + blocks_.input_floats;
            gather(first_step, first_channel, channels, by_tap, spare);
            for (int64_t i = 0; i < channels; ++i)
                sum_laps(by_tap + i * blocks_.taps * blocks_.window, first_step, first_channel + i, spare);
        }
    }

private:
    /// Makes a row along the window for each tap of each channel. Steps outside the input are zeros.
    void gather(int64_t first_step, int64_t first_channel, int64_t channels, float* by_tap, float* spare) const {
        const int64_t length = channels * blocks_.taps;
        for (int64_t i = 0; i < blocks_.window; ++i) {
            const int64_t step = first_step - (blocks_.laps - 1) + i;
            if (step < 0 || step >= columns_.shape[1]) {
                std::fill_n(spare + i * length, length, 0.0F);
            } else {
                widen_(columns_.row(step) + first_channel * blocks_.taps * columns_.strides[0], spare + i * length,
                       length);
            }
        }
        kernels_.transpose(spare, length, by_tap, blocks_.window, length, blocks_.window);
    }

    void sum_laps(const float* by_tap, int64_t first_step, int64_t channel, float* spare) const {
        const int64_t steps = blocks_.steps;
        float* const by_phase = spare;
        float* const places = spare + blocks_.output_floats;
        std::fill_n(by_phase, blocks_.output_floats, 0.0F);
        for (int64_t tap = 0; tap < blocks_.taps; ++tap) {
            float* const sums = by_phase + tap % op_.stride * steps;
            const float* const shifted = by_tap + tap * blocks_.window + (blocks_.laps - 1 - tap / op_.stride);
            kernels_.combine(Arithmetic::add, sums, shifted, sums, steps);
        }
        kernels_.transpose(by_phase, steps, places, op_.stride, steps, op_.stride);

        const int64_t start = first_step * op_.stride - op_.crop;
        const int64_t begin = std::max<int64_t>(start, 0);
        const int64_t count = std::min(start + blocks_.output_floats, out_.shape[0]) - begin;
        if (count > 0) encode_(places + (begin - start), out_.row(channel) + begin * out_.strides[0], count);
    }

    ir::Col2Im1d op_;
    Blocks blocks_;
    View columns_;
    View out_;
    const RowKernels& kernels_;
    Widen widen_;
    RowEncoder encode_;
};

void add_col2im(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::Col2Im1d>();
    const Col2ImPhase::Blocks blocks(op, step.input_layout(0).shape, step.layout(step.op().output).shape[0]);
    phases.push_back(std::make_unique<Col2ImPhase>(step, op, blocks));
}

}  // namespace

const OpKernel col2im_kernel{accepts, add_col2im};

}  // namespace tenon::cpu
