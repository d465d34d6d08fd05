#include <cstring>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    return FloatRows::suit(step.input_layout(0)) && FloatRows::suit(step.layout(step.op().output)) &&
           step.input_layout(1).has_dense_rows() && step.has_float_rows(step.op().inputs[2]);
}

/// An item is all the heads of one token.
class RopePhase final : public Phase {
public:
    RopePhase(const BoundStep& step, const View& x)
        : Phase(x.shape[2] * x.shape[3], 8 * x.shape[0] * x.shape[1], row_bytes(Type::f32, x.shape[0])),
          rope_(step.op().operation.as<ir::Rope>()),
          x_(x),
          out_(step.output()),
          from_(step.kernels, x.type),
          to_(step.kernels, out_.type),
          positions_(reinterpret_cast<const int32_t*>(step.input(1).data)),
          factors_(reinterpret_cast<const float*>(step.input(2).data)),
          rotate_(rope_.mode == ir::RopeMode::adjacent ? step.kernels.rows.rotate_adjacent
                                                       : step.kernels.rows.rotate_halves) {}

    void furnish(Worker& worker) const override {
        Phase::furnish(worker);
        worker.rotations.reserve(rope_);
    }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        worker.rotations.select(rope_, factors_);
        const int64_t tokens = x_.shape[2];
        const int64_t start = rope_.offset;
        const int64_t rest = start + 2 * rope_.pairs();
        for (int64_t item = first; item < end; ++item) {
            const int64_t token = item % tokens;
            const int64_t batch = item / tokens;
            RotationCache::Position position{};
            for (int axis = 0; axis < rope_.coordinates(); ++axis) position[axis] = positions_[axis * tokens + token];
            const float* cosines = worker.rotations.at(position);
            for (int64_t head = 0; head < x_.shape[1]; ++head) {
                const float* x = from_.read(x_.row(head, token, batch), x_.shape[0], worker.floats());
                to_.write(out_.row(head, token, batch), x_.shape[0], worker.floats(), [&](float* out) {
                    rotate_(x + start, cosines, cosines + worker.rotations.size(), out + start, rope_.pairs());
                    if (out == x) return;
                    if (start > 0) std::memcpy(out, x, start * sizeof(float));
                    if (rest < x_.shape[0]) std::memcpy(out + rest, x + rest, (x_.shape[0] - rest) * sizeof(float));
                });
            }
        }
    }

private:
    ir::Rope rope_;
    View x_;
    View out_;
    FloatRows from_;
    FloatRows to_;
    const int32_t* positions_;
    const float* factors_;
    decltype(RowKernels::rotate_halves) rotate_;
};

}  // namespace

const OpKernel rope_kernel{accepts, [](const BoundStep& step, Phases& phases) {
                               phases.push_back(std::make_unique<RopePhase>(step, step.input(0)));
                           }};

}  // namespace tenon::cpu
