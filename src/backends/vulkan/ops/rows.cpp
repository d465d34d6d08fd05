// Ops whose results each depend on a whole row.

#include "backends/vulkan/ops/ops.h"
#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

/// As in norm.comp.
enum class RowOperation { norm, rms_norm, l2_norm };

void add_rows(RowOperation operation, const View& x, const View& weight, const View& bias, const View& y, float epsilon,
              Dispatches& dispatches) {
    dispatches.emplace_back(shaders::norm, y.rows(), operation, x.type, weight.type, bias.type, y.type)
        .reads(x)
        .reads(weight)
        .reads(bias)
        .writes(y)
        .with(epsilon);
}

void add_norm(const BoundStep& step, Dispatches& dispatches) {
    const ir::Operation& operation = step.op().operation;
    if (operation.is<ir::Norm>() || operation.is<ir::RmsNorm>()) {
        const ir::ScaledNorm norm = ir::read_scaled_norm(step.ops);
        add_scaled_norm(step, norm, step.view(norm.output), dispatches);
    } else if (operation.is<ir::L2Norm>()) {
        add_rows(RowOperation::l2_norm, step.in(0), {}, {}, step.out(), operation.as<ir::L2Norm>().epsilon, dispatches);
    } else {
        dispatches.emplace_back(shaders::sum, step.out().rows(), step.in(0).type, step.out().type)
            .reads(step.in(0))
            .writes(step.out())
            .with(static_cast<float>(operation.is<ir::Mean>() ? step.in(0).shape[0] : 1));
    }
}

void add_softmax(const BoundStep& step, Dispatches& dispatches) {
    const auto softmax = step.op().operation.as<ir::SoftMax>();
    dispatches.emplace_back(shaders::softmax, step.out().rows(), step.out().type, step.in(1).type)
        .reads(step.in(0))
        .reads(step.in(1))
        .reads(step.in(2))
        .writes(step.out())
        .with(softmax.scale, softmax.max_bias);
}

bool accepts_rank(const ir::Operation& /*operation*/, const ir::Inputs& inputs, const ir::Layout& /*output*/) {
    // The work grows with the square of a row's length, so a vocabulary is better sorted on the CPU.
    return is_float(inputs.layouts[0]->type) && inputs.layouts[0]->shape[0] <= 16384;
}

void add_rank(const BoundStep& step, Dispatches& dispatches) {
    const ir::Operation& operation = step.op().operation;
    const View x = step.in(0);
    dispatches.emplace_back(shaders::rank, divide_up<int64_t>(x.elements(), 64), x.type)
        .reads(x)
        .writes(step.out())
        .with(operation.is<ir::TopK>() || operation.as<ir::Argsort>().descending)
        .work = x.elements() * x.shape[0];
}

bool accepts_delta_net(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    const ir::Layout& values = *inputs.layouts[2];
    return output.is_dense() && !values.empty() && !inputs.layouts[5]->empty() && values.shape[0] <= 512 &&
           operation.as<ir::GatedDeltaNet>().state_as_rows(*inputs.layouts[5]);
}

void add_delta_net(const BoundStep& step, Dispatches& dispatches) {
    const auto [d, heads, tokens, sequences] = step.in(2).shape;
    Dispatch& dispatch = dispatches.emplace_back(shaders::delta_net, divide_up<int64_t>(d, 4) * heads * sequences,
                                                 divide_up<int64_t>(d, 32));
    const auto op = step.op().operation.as<ir::GatedDeltaNet>();
    for (int input = 0; input < 5; ++input) dispatch.reads(step.in(input));
    dispatch.reads({*op.state_as_rows(step.in(5)), step.in(5).data});
    dispatch.writes(step.out()).with(op.snapshots, op.newest_first).work = 4 * d * d * heads * tokens * sequences;
}

}  // namespace

void add_scaled_norm(const BoundStep& step, const ir::ScaledNorm& norm, const View& output, Dispatches& dispatches) {
    add_rows(norm.centered ? RowOperation::norm : RowOperation::rms_norm, step.view(norm.input), step.view(norm.weight),
             step.view(norm.bias), output, norm.epsilon, dispatches);
}

const Kernel norm_kernel{accepts_floats, add_norm};
const Kernel softmax_kernel{accepts_floats, add_softmax};
const Kernel rank_kernel{accepts_rank, add_rank};
const Kernel delta_net_kernel{accepts_delta_net, add_delta_net};

}  // namespace tenon::vulkan
