// Finds the sums that mix the results of experts, which clients write as a multiplication and an addition for each.

#include <algorithm>

#include "compile/compile.h"
#include "compile/regrouping.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

// Bounds the cost of the conflict checks.
constexpr int32_t max_distance = 128;

bool weighs_rows(const ir::Program& program, const ir::Op& op) {
    if (!op.operation.is<ir::Mul>()) return false;
    const ir::Shape& shape = program.tensors[op.output].shape;
    return shape[1] > 1 && shape[3] == 1 && program.tensors[op.inputs[0]].shape == shape &&
           program.tensors[op.inputs[1]].shape == ir::Shape{1, shape[1], shape[2], 1};
}

/// Whether `slice` has row `term` of each matrix of `whole`.
bool is_slice(const ir::Tensor& slice, const ir::Tensor& whole, int64_t term) {
    return slice.buffer == whole.buffer && slice.offset == whole.offset + term * whole.strides[1] &&
           slice.type == whole.type && slice.shape == ir::Shape{whole.shape[0], whole.shape[2], 1, 1} &&
           slice.strides[0] == whole.strides[0] && (slice.shape[1] == 1 || slice.strides[1] == whole.strides[2]);
}

class SumFuser {
public:
    SumFuser(ir::Program& program, Devices devices)
        : program_(program), ops_(program.ops), devices_(devices), flow_(program), regrouping_(program) {}

    void run() {
        for (int32_t index = 0; index < std::ssize(ops_); ++index) {
            if (!regrouping_.is_taken(index) && weighs_rows(program_, ops_[index])) fuse_from(index);
        }
        regrouping_.apply();
    }

private:
    void fuse_from(int32_t product) {
        const ir::Tensor& weighted = program_.tensors[ops_[product].output];
        if (program_.buffers[weighted.buffer].storage != ir::Storage::transient ||
            flow_.touches(weighted.buffer) != 1 + weighted.shape[1]) {
            return;
        }
        std::vector<int32_t> members{product};
        for (int64_t term = 1; term < weighted.shape[1]; ++term) {
            const int32_t add =
                term == 1 ? flow_.earliest_reader(weighted.buffer) : flow_.sole_reader(ops_[members.back()].output);
            if (!is_later_add(add, members) || !is_slice(input_of(add, 1), weighted, term)) return;
            if (term == 1 && !is_slice(input_of(add, 0), weighted, 0)) return;
            members.push_back(add);
        }
        if (!can_fuse(members)) return;
        if (const int32_t add = flow_.sole_reader(ops_[members.back()].output); is_later_add(add, members)) {
            members.push_back(add);
            if (!can_fuse(members)) members.pop_back();
        }
        regrouping_.add(members.back(), members, regrouping_.step_of(members, ir::Fusion::weighted_sum));
        members.pop_back();
        for (const int32_t member : members)
            program_.buffers[program_.tensors[ops_[member].output].buffer].storage = ir::Storage::elided;
    }

    const ir::Tensor& input_of(int32_t op, int input) const { return program_.tensors[ops_[op].inputs[input]]; }

    bool is_later_add(int32_t index, std::span<const int32_t> members) const {
        return index > members.back() && index - members.front() <= max_distance &&
               ops_[index].operation.is<ir::Add>() && ops_[index].device == ops_[members.front()].device &&
               !regrouping_.is_taken(index);
    }

    bool can_fuse(std::span<const int32_t> members) const {
        const std::vector<ir::Op> step = regrouping_.step_of(members, ir::Fusion::weighted_sum);
        const ir::WeightedSum form = ir::read_weighted_sum(program_, step);
        // One kernel reads and writes in any order.
        return std::ranges::none_of(std::array{form.terms, form.weights, form.addend},
                                    [&](ir::TensorId input) { return flow_.overlap(input, form.output); }) &&
               regrouping_.can_meet_at(members.back(), members, flow_) &&
               devices_[step.front().device]->supports_fused(program_, step);
    }

    ir::Program& program_;
    const std::vector<ir::Op>& ops_;
    Devices devices_;
    Dataflow flow_;
    Regrouping regrouping_;
};

}  // namespace

void fuse_weighted_sum(ir::Program& program, Devices devices) {
    if (std::ranges::any_of(program.ops, [&](const ir::Op& op) { return weighs_rows(program, op); }))
        SumFuser(program, devices).run();
}

}  // namespace tenon::compile
