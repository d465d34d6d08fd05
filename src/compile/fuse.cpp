#include <algorithm>

#include "compile/compile.h"
#include "compile/dataflow.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

// How far ahead an op is fetched from. Moving it further would keep its result alive for longer than it is worth.
constexpr int32_t max_distance = 32;

/// A fused step in the making. It will run where its first op stands.
struct Group {
    std::vector<int32_t> members;
    std::vector<ir::TensorId> elided;

    struct Mark {
        size_t members;
        size_t elided;
    };
    Mark mark() const { return {members.size(), elided.size()}; }
    void rewind(Mark mark) {
        members.resize(mark.members);
        elided.resize(mark.elided);
    }
    bool has(int32_t op) const { return std::ranges::find(members, op) != members.end(); }
    bool elides(ir::TensorId tensor) const { return std::ranges::find(elided, tensor) != elided.end(); }
};

class Fuser {
public:
    Fuser(ir::Program& program, Devices devices)
        : program_(program),
          ops_(program.ops),
          devices_(devices),
          flow_(program),
          emitted_(ops_.size()),
          settled_(ops_.size()) {
        for (size_t index = 0; index < ops_.size(); index += ops_[index].step_size) {
            if (ops_[index].step_size > 1) std::fill_n(settled_.begin() + index, ops_[index].step_size, true);
        }
    }

    void run() {
        std::vector<ir::Op> fused;
        fused.reserve(ops_.size());
        for (int32_t index = 0; index < std::ssize(ops_); ++index) {
            if (settled_[index]) fused.push_back(ops_[index]);
            if (settled_[index] || emitted_[index]) continue;
            const ir::Fusion fusion = gather_from(index);
            append_step(fusion, fused);
            for (const int32_t member : group_.members) emitted_[member] = true;
            for (const ir::TensorId tensor : group_.elided) {
                program_.buffers[program_.tensors[tensor].buffer].storage = ir::Storage::elided;
            }
        }
        program_.ops = std::move(fused);
    }

private:
    ir::Fusion gather_from(int32_t index) {
        group_.members.assign(1, index);
        group_.elided.clear();
        const ir::Operation& operation = ops_[index].operation;
        ir::Fusion fusion = ir::Fusion::unfused;
        if (operation.is<ir::RmsNorm>() || operation.is<ir::Norm>()) {
            fusion = gather_after_norm();
        } else if (operation.is<ir::MulMat>() || operation.is<ir::MulMatId>()) {
            group_.members.clear();
            gather_products(ops_[index].inputs[1], index);
            if (group_.members.empty()) group_.members.push_back(index);
            fusion = ir::Fusion::projection;
        }
        return group_.members.size() > 1 ? fusion : ir::Fusion::unfused;
    }

    ir::Fusion gather_after_norm() {
        if (!absorb_reader<ir::Mul>(ir::Fusion::scaled_norm)) return ir::Fusion::unfused;
        absorb_reader<ir::Add>(ir::Fusion::scaled_norm);

        if (absorb_reshaping_reader<ir::Rope>(ir::Fusion::normed_rope)) {
            absorb_reshaping_reader<ir::SetRows>(ir::Fusion::normed_rope);
            return ir::Fusion::normed_rope;
        }

        const ir::TensorId normed = last_result();
        if (!flow_.is_private(normed) || flow_.readers(normed).empty()) return ir::Fusion::scaled_norm;
        const Group::Mark norm_only = group_.mark();
        group_.elided.push_back(normed);
        if (gather_products(normed, 0) == std::ssize(flow_.readers(normed))) return ir::Fusion::projection;
        group_.rewind(norm_only);
        return ir::Fusion::scaled_norm;
    }

    /// Adds the products of `input` from op `first` on, each with what follows it, and returns how many.
    int gather_products(ir::TensorId input, int32_t first) {
        std::array<ir::TensorId, ir::Projection::max_products> results{};
        int count = 0;
        const ir::TensorId choices = group_.members.empty() ? ops_[first].inputs[2] : ir::none;
        const std::span<const int32_t> readers = flow_.readers(input);
        for (const int32_t reader : std::span(std::ranges::lower_bound(readers, first), readers.end())) {
            const ir::Op& op = ops_[reader];
            // A product of another kind, or with other choices of experts, has another third input.
            const bool is_product = (op.operation.is<ir::MulMat>() || op.operation.is<ir::MulMatId>()) &&
                                    op.inputs[0] != input && op.inputs[1] == input && op.inputs[2] == choices;
            if (is_product && try_add({reader}, {}, ir::Fusion::projection)) {
                absorb_reader<ir::Add>(ir::Fusion::projection);
                absorb_reshaping_reader<ir::Rope>(ir::Fusion::projection);
                absorb_reshaping_reader<ir::SetRows>(ir::Fusion::projection);
                results[count++] = last_result();
            }
            if (group_.members.empty() || count == std::ssize(results) || is_too_far(reader)) break;
        }
        if (count == 2 && !has_heads() && !absorb_gate(results[0], results[1])) absorb_gate(results[1], results[0]);
        return count;
    }

    /// Adds activation(gate) * value, which is one op or two.
    bool absorb_gate(ir::TensorId gate, ir::TensorId value) {
        const int32_t first = flow_.sole_reader(gate);
        const int32_t last = flow_.sole_reader(value);
        if (first == ir::none || last == ir::none) return false;
        const ir::Op& op = ops_[first];
        if (op.operation.is<ir::Glu>()) return first == last && try_add({first}, {gate, value}, ir::Fusion::projection);
        return op.operation.is<ir::Unary>() && ir::glu_with(op.operation.as<ir::Unary>()) &&
               flow_.sole_reader(op.output) == last && ops_[last].operation.is<ir::Mul>() &&
               program_.tensors[gate].shape == program_.tensors[value].shape &&
               try_add({first, last}, {gate, value, op.output}, ir::Fusion::projection);
    }

    /// Adds the only reader of the group's last result, if it is a `Params` that keeps the shape.
    template <class Params>
    bool absorb_reader(ir::Fusion fusion) {
        const ir::TensorId result = last_result();
        const int32_t reader = flow_.sole_reader(result);
        return reader != ir::none && ops_[reader].operation.is<Params>() &&
               program_.tensors[ops_[reader].output].shape == program_.tensors[result].shape &&
               try_add({reader}, {result}, fusion);
    }

    /// Likewise for an op that may take the result in another shape: as heads, or as the rows of a cache.
    template <class Params>
    bool absorb_reshaping_reader(ir::Fusion fusion) {
        const int32_t reader = flow_.reshaping_reader(last_result());
        return reader > group_.members.back() && ops_[reader].operation.is<Params>() &&
               try_add({reader}, {last_result()}, fusion);
    }

    bool has_heads() const {
        return std::ranges::any_of(group_.members, [&](int32_t member) {
            return ops_[member].operation.is<ir::Rope>() || ops_[member].operation.is<ir::SetRows>();
        });
    }

    bool try_add(std::initializer_list<int32_t> indices, std::initializer_list<ir::TensorId> consumed,
                 ir::Fusion fusion) {
        const Group::Mark before = group_.mark();
        group_.elided.insert(group_.elided.end(), consumed);
        const bool joined = std::ranges::all_of(indices, [&](int32_t index) {
            if (!group_.members.empty() && !can_join(index)) return false;
            group_.members.push_back(index);
            return true;
        });
        if (joined) {
            trial_.clear();
            append_step(fusion, trial_);
            if (devices_[trial_.front().device]->supports_fused(program_, trial_)) return true;
        }
        group_.rewind(before);
        return false;
    }

    bool can_join(int32_t index) const {
        const int32_t head = group_.members.front();
        const ir::Op& op = ops_[index];
        if (index <= head || emitted_[index] || settled_[index] || is_too_far(index) || op.device != ops_[head].device)
            return false;
        for (int32_t between = head + 1; between < index; ++between) {
            if (!emitted_[between] && !group_.has(between) && flow_.conflict(ops_[between], op)) return false;
        }
        // One kernel reads and writes in any order, so members may meet in elided tensors only.
        const auto reads_output_of = [&](const ir::Op& reader, const ir::Op& writer) {
            return !group_.elides(writer.output) && std::ranges::any_of(reader.inputs, [&](ir::TensorId input) {
                return flow_.overlap(input, writer.output);
            });
        };
        // A SetRows lists its table as an input, but reads only its values and its indices.
        const bool reads_own_output =
            op.operation.is<ir::SetRows>() ? flow_.overlap(op.inputs[1], op.output) : reads_output_of(op, op);
        return !reads_own_output && std::ranges::none_of(group_.members, [&](int32_t member) {
            const ir::Op& other = ops_[member];
            return reads_output_of(op, other) || reads_output_of(other, op) || flow_.overlap(op.output, other.output);
        });
    }

    bool is_too_far(int32_t index) const { return index - group_.members.front() > max_distance; }

    ir::TensorId last_result() const { return ops_[group_.members.back()].output; }

    void append_step(ir::Fusion fusion, std::vector<ir::Op>& ops) const {
        const size_t head = ops.size();
        for (const int32_t member : group_.members) ops.push_back(ops_[member]);
        ops[head].step_size = static_cast<uint16_t>(group_.members.size());
        ops[head].fusion = fusion == ir::Fusion::projection && has_heads() ? ir::Fusion::head_projection : fusion;
    }

    ir::Program& program_;
    const std::vector<ir::Op>& ops_;
    Devices devices_;
    Dataflow flow_;
    std::vector<bool> emitted_;
    /// Ops that an earlier pass has fused.
    std::vector<bool> settled_;
    Group group_;
    std::vector<ir::Op> trial_;
};

}  // namespace

void fuse(ir::Program& program, Devices devices) {
    shorten_sorts(program);
    fuse_attention(program, devices);
    fuse_recurrence(program, devices);
    fuse_short_convolution(program, devices);
    fuse_weighted_sum(program, devices);
    Fuser(program, devices).run();
}

}  // namespace tenon::compile
