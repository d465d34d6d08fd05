#include "runtime/checked_run.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "device/footprint.h"
#include "ir/fusion.h"
#include "runtime/element_reader.h"
#include "runtime/nonfinite.h"

namespace tenon::runtime {
namespace {

using device::Operands;
using device::View;

/// For example "a NaN at [3, 0]".
std::string describe(const BadElement& bad, const ir::Shape& shape) {
    const ir::Shape place = coordinates_of(shape, bad.element);
    int axes = ir::max_dims;
    while (axes > 1 && shape[axes - 1] == 1) --axes;
    std::string text = std::isnan(bad.value) ? "a NaN" : bad.value > 0 ? "infinity" : "minus infinity";
    for (int axis = 0; axis < axes; ++axis) text += format("{}{}", axis == 0 ? " at [" : ", ", place[axis]);
    return text + ']';
}

/// Is made just before a step runs, and looks at its results afterwards.
class StepCheck {
public:
    StepCheck(const ir::Program& program, ir::Step step, device::Addresses addresses, const Stream& stream,
              const compile::Origins& origins, const Naming& naming)
        : program_(program), step_(step), addresses_(addresses), stream_(stream), origins_(origins), naming_(naming) {
        device::Footprint written;
        for (const ir::Op& op : step) written.write(in_place(op.output));
        for (const ir::Op& op : step) {
            for (const ir::TensorId input : op.inputs) {
                if (op.operation.is<ir::SetRows>() && input == op.inputs[2]) continue;
                device::Footprint read;
                read.read(in_place(input));
                if (read.conflicts_with(written)) copy(input, before_);
            }
        }
        if (step.front().operation.is<ir::HostCall>()) copy(step.front().output, before_);
    }

    void inspect(const device::Device& reference) {
        if (step_.front().fusion == ir::Fusion::recurrence) complete_result(ir::read_recurrence(step_));
        const auto is_suspect = [&](const ir::Op& op) {
            if (!in_place(op.output)) return false;
            // No more of the inputs than say which rows were written, since weights are large.
            Operands operands = device::operands_of(program_, op, addresses_);
            operands.out = now(op.output);
            if (op.operation.is<ir::SetRows>() || op.operation.is<ir::GetRows>()) operands.in[1] = input(op.inputs[1]);
            return has_nonfinite(op, operands);
        };
        if (std::ranges::none_of(step_, is_suspect) || is_idle_host_call()) return;
        if (step_.size() > 1) {
            for (const ir::Op& op : step_) judge(op, replay(op, reference));
        }
        // A fused kernel may go wrong where the ops that it stands for do not.
        for (const ir::Op& op : step_) {
            if (in_place(op.output)) judge(op, operands_with(op, now(op.output)));
        }
    }

private:
    using Copies = std::map<ir::TensorId, std::vector<std::byte>>;

    /// Null for a tensor that has no bytes.
    View in_place(ir::TensorId id) const { return device::view_of(program_, id, addresses_); }

    View copy(ir::TensorId id, Copies& copies) const {
        const View tensor = in_place(id);
        const auto [entry, is_new] = copies.try_emplace(id, tensor.empty() ? 0 : tensor.extent());
        if (is_new && !tensor.empty()) stream_.backend->download(entry->second.data(), tensor.data, tensor.extent());
        return {tensor, entry->second.data()};
    }

    View now(ir::TensorId id) {
        return stream_.device->memory().is_host() && !after_.contains(id) ? in_place(id) : copy(id, after_);
    }

    /// The step writes the new states to their cache only, and leaves their part of the result as it was.
    void complete_result(const ir::Recurrence& form) {
        const View result = copy(form.rule->output, after_);
        const View states = in_place(form.store->output);
        stream_.backend->download(result.data + result.extent() - states.extent(), states.data, states.extent());
    }

    View input(ir::TensorId id) {
        if (id == ir::none) return {};
        for (Copies* copies : {&replayed_, &before_}) {
            if (const auto found = copies->find(id); found != copies->end())
                return {program_.tensors[id], found->second.data()};
        }
        // An op of a fused step may take an earlier one's result in another shape, or a part of it.
        for (auto& [result, bytes] : replayed_) {
            if (!in_place(id) && program_.tensors[result].buffer == program_.tensors[id].buffer)
                return {program_.tensors[id],
                        bytes.data() + (program_.tensors[id].offset - program_.tensors[result].offset)};
        }
        return now(id);
    }

    Operands operands_with(const ir::Op& op, const View& result) {
        Operands operands{{}, result};
        for (int i = 0; i < ir::max_inputs; ++i) operands.in[i] = input(op.inputs[i]);
        return operands;
    }

    /// A custom op that is there for its side effects leaves its result as it found it.
    bool is_idle_host_call() {
        const ir::Op& op = step_.front();
        if (!op.operation.is<ir::HostCall>()) return false;
        const std::vector<std::byte>& found = before_.at(op.output);
        return std::equal(found.begin(), found.end(), now(op.output).data);
    }

    Operands replay(const ir::Op& op, const device::Device& reference) {
        const ir::Tensor& result = program_.tensors[op.output];
        const Operands operands = operands_with(op, {result, nullptr});
        ir::Program alone;
        std::vector<std::byte*> addresses;
        const auto add = [&](const View& view) {
            const auto id = static_cast<ir::TensorId>(addresses.size());
            alone.tensors.push_back({view, id});
            alone.buffers.push_back({view.extent()});
            addresses.push_back(view.data);
            return id;
        };
        ir::Op& single = alone.ops.emplace_back(ir::Op{op.operation});
        for (int i = 0; i < ir::max_inputs; ++i) {
            if (op.inputs[i] != ir::none) single.inputs[i] = add(operands.in[i]);
        }
        replayed_[op.output].resize(result.extent());
        single.output = add(input(op.output));
        reference.open()->load(alone, alone.ops, addresses)->run({});
        return {operands.in, input(op.output)};
    }

    void judge(const ir::Op& op, const Operands& operands) const {
        const std::optional<Finding> finding = find_fault(program_, origins_, op, operands);
        if (!finding) return;
        const auto where = [&](const BadElement& bad, ir::TensorId id) {
            const ir::Shape& shape = program_.tensors[id].shape;
            const bool whole = shape == program_.tensors[origins_.of(id)].shape;
            return describe(bad, shape) + (whole ? "" : " of this device's rows");
        };
        std::string cause = "It did not come from an input.";
        if (finding->input) {
            const ir::TensorId id = op.inputs[*finding->input];
            cause = format("Its input {} already had {}.", naming_.tensor(id), where(finding->cause, id));
        }
        fail("{}: on {}, {} gets {}. {}", naming_.op(op.output), stream_.device->name(), naming_.tensor(op.output),
             where(finding->result, op.output), cause);
    }

    const ir::Program& program_;
    ir::Step step_;
    device::Addresses addresses_;
    const Stream& stream_;
    const compile::Origins& origins_;
    const Naming& naming_;
    /// The inputs that the step overwrites.
    Copies before_;
    /// What has been fetched since it ran.
    Copies after_;
    /// The results of the ops of a fused step, as the reference back end has them.
    Copies replayed_;
};

}  // namespace

device::Outcome run_checked(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                            std::span<const Stream> streams, std::span<const device::RunOptions> options,
                            const device::Device& reference, const compile::Origins& origins, const Naming& naming) {
    for (size_t index = 0; index < ops.size(); index += ops[index].step_size) {
        const ir::Step step = ops.subspan(index, ops[index].step_size);
        std::optional<StepCheck> check;
        if (step.front().transfer == ir::Transfer::no) {
            check.emplace(program, step, addresses, streams[step.front().device], origins, naming);
        }
        LoadedProgram loaded(program, step, addresses, streams);
        const device::Outcome outcome = loaded.start(options);
        loaded.finish();
        if (outcome == device::Outcome::stopped) return outcome;
        if (check) check->inspect(reference);
    }
    return device::Outcome::finished;
}

}  // namespace tenon::runtime
