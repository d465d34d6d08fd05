// Chooses how each op is shared among a group of devices. An op for which no rule fits is done whole by each of them,
// so that every graph gives the right result, and the rules decide only how fast.

#include <algorithm>

#include "compile/compile.h"
#include "compile/shard/rules.h"
#include "compile/shard/values.h"
#include "ir/ops.h"

namespace tenon::compile {
namespace {

using namespace sharding;
using device::Division;
using device::Ownership;
using ir::none;

/// How an op's operands are divided.
struct Split {
    /// The devices that take part are the owners of these.
    device::Runs work;
    /// Nothing for an input that is needed whole.
    std::array<std::optional<Division>, ir::max_inputs> inputs = {};
    /// Nothing if each device gives a summand.
    std::optional<Division> output = {};
};

Division all_with(const device::Device* owner, const ir::TensorType& tensor) {
    Division division;
    division.runs.add(owner, tensor.shape[0]);
    return division;
}

/// The owners of a copy's elements, which keep their order.
std::optional<Division> reshaped(const Division& division, const ir::Shape& from, const ir::Shape& to) {
    const auto divided = Ownership::of({Type::i8, from}, division).divide(ir::Layout::dense({Type::i8, to}), 0);
    return divided ? std::optional(divided->division) : std::nullopt;
}

class Sharder {
public:
    Sharder(ir::Program& program, Devices devices, const FindSharded& find, Origins& origins, const TensorLabel& label)
        : program_(program), label_(label), values_(program, devices, find, origins, label) {}

    void run(bool observed) && {
        for (const ir::Op& op : program_.ops) {
            if (op.operation.is<ir::MulMat>()) last_product_ = &op;
        }
        for (const ir::Op& op : program_.ops) {
            choose_group(op);
            if (group_ == nullptr) {
                add_outside(op);
                continue;
            }
            if (!add_on_summands(op) && !add_split(op)) add_on_copies(op);
            Value& result = values_.of(op.output);
            result.origin = op.output;
            if (!result.is_stored && (observed || group_->main() != nullptr))
                values_.make_gathered(result, tensor(op.output).buffer);
            if (group_->main() != nullptr) result.shares.clear();
        }
        program_.ops = std::move(values_).finish();
    }

private:
    /// The Program's tables grow, so this is a copy.
    ir::Tensor tensor(ir::TensorId id) const { return program_.tensors[id]; }

    /// Whether the op gives all of a planned buffer, whose earlier forms then do not matter.
    bool replaces_value(const ir::Op& op) const {
        const ir::Tensor output = tensor(op.output);
        const ir::Buffer& buffer = program_.buffers[output.buffer];
        const bool reads_it = std::ranges::any_of(
            op.inputs, [&](ir::TensorId id) { return id != none && tensor(id).buffer == output.buffer; });
        return buffer.planned() && output.is_dense() && output.extent() == buffer.size &&
               (!reads_it || ir::info(op.operation.id()).may_overwrite_input);
    }

    /// An op goes with the client's memory that it uses, or else with the op before.
    void choose_group(const ir::Op& op) {
        if (last_group_ != nullptr && last_group_->main() != nullptr) last_group_ = nullptr;
        const device::ShardedMemoryKind* stored = nullptr;
        bool uses_other_memory = false;
        for (const ir::TensorId id : std::span(op.inputs).first(op.operation.is<ir::Rope>() ? 2 : ir::max_inputs)) {
            if (id == none || tensor(id).empty()) continue;
            if (values_.of(id).is_stored && stored == nullptr) stored = values_.of(id).group;
            uses_other_memory |= program_.buffers[tensor(id).buffer].storage == ir::Storage::external;
        }
        const Value& result = values_.of(op.output);
        if (result.is_stored) stored = result.group;
        if (stored != nullptr || uses_other_memory) last_group_ = stored;
        // The client's choice of a device outside the group holds for an op that uses nothing stored there.
        const auto is_chosen = [&](const device::Device* member) { return values_.index_of(member) == op.device; };
        const bool is_elsewhere = stored == nullptr && last_group_ != nullptr && op.device != none &&
                                  std::ranges::none_of(last_group_->members(), is_chosen);
        const bool updates_outside = !replaces_value(op) && (result.group != last_group_ || result.group == nullptr ||
                                                             result.group->main() != nullptr);
        group_ = is_elsewhere || updates_outside || op.operation.is<ir::HostCall>() ? nullptr : last_group_;
        if (group_ == nullptr && result.is_stored)
            fail("{} is in {}, where this op cannot write it", label_(op.output), result.group->name());
        if (group_ != nullptr && group_->main() != nullptr && !op.operation.is<ir::MulMat>()) group_ = nullptr;
    }

    void add_outside(ir::Op op) {
        if (!replaces_value(op)) values_.gathered(op.output);
        for (ir::TensorId& id : op.inputs) {
            if (id != none) id = values_.gathered(id);
        }
        Value& result = values_.of(op.output);
        result.forget_forms();
        result.gathered = tensor(op.output).buffer;
        result.group = nullptr;
        values_.add_after_all(op);
    }

    ir::Op on(const ir::Op& whole, const device::Device* member) const {
        ir::Op op = whole;
        op.device = values_.index_of(member);
        op.node = none;
        return op;
    }

    /// Gives the op a new buffer for its result, with this type and shape.
    ir::BufferId give_output(ir::Op& op, const ir::TensorType& type) {
        const ir::Layout layout = ir::Layout::dense(type);
        const ir::BufferId buffer = values_.add_buffer(layout.extent());
        op.output = values_.view_in(buffer, op.output, layout, 0);
        return buffer;
    }

    Value& rewritten(ir::TensorId id) {
        Value& value = values_.of(id);
        value.forget_forms();
        value.group = group_;
        return value;
    }

    void add_on_copies(const ir::Op& whole) {
        Value& result = values_.of(whole.output);
        const bool replaces = replaces_value(whole);
        if (!replaces) values_.make_copies(result);
        PerDevice copies = replaces ? values_.no_buffers() : result.copies;
        std::vector<ir::Op> ops;
        for (const device::Device* member : group_->members()) {
            ir::Op& op = ops.emplace_back(on(whole, member));
            for (ir::TensorId& id : op.inputs) {
                if (id != none) id = values_.whole(id, op.device);
            }
            if (replaces) {
                copies[op.device] = give_output(op, tensor(whole.output));
            } else {
                op.output = values_.view_in(copies[op.device], whole.output);
            }
        }
        for (const ir::Op& op : ops) values_.add_on_device(op);
        if (result.is_stored && !result.shares.empty()) {
            result.origin = whole.output;
            values_.scatter(result, copies);
            result.copies = std::move(copies);
            result.gathered = none;
        } else {
            rewritten(whole.output).copies = std::move(copies);
        }
    }

    bool has_summands(ir::TensorId id) {
        return id != none && !values_.of(id).summands.empty() && values_.of(id).group == group_ &&
               tensor(id).type == Type::f32;
    }

    /// Sums are put off for as long as the ops are linear. A layer's experts, its biases and its residual then share
    /// one.
    bool add_on_summands(const ir::Op& whole) {
        const std::array partial{has_summands(whole.inputs[0]), has_summands(whole.inputs[1])};
        const ir::Tensor output = tensor(whole.output);
        if ((!partial[0] && !partial[1]) || !replaces_value(whole) || output.type != Type::f32) return false;
        const bool adds = whole.operation.is<ir::Add>() || (whole.operation.is<ir::AddId>() && !partial[1]);
        for (const int input : {0, 1}) {
            if (!partial[input]) continue;
            if (adds ? tensor(whole.inputs[input]).shape != output.shape
                     : partial[1 - input] || !is_linear_in(whole.operation, input))
                return false;
        }

        PerDevice summands = values_.no_buffers();
        std::vector<ir::Op> ops;
        bool has_added_whole = false;
        for (const device::Device* member : group_->members()) {
            ir::Op op = on(whole, member);
            const auto summand = [&](int input) {
                return partial[input] ? values_.of(whole.inputs[input]).summands[op.device] : none;
            };
            if (summand(0) == none && summand(1) == none) continue;
            const int present = summand(0) != none ? 0 : 1;
            const bool is_alone =
                adds && summand(1 - present) == none && (partial[1 - present] || std::exchange(has_added_whole, true));
            if (is_alone) {
                const ir::Tensor term = tensor(whole.inputs[present]);
                if (term.is_dense() && term.extent() == values_.of(whole.inputs[present]).bytes) {
                    summands[op.device] = summand(present);
                    continue;
                }
                op.operation = ir::Operation::of(ir::Copy{output});
                op.inputs.fill(none);
                op.inputs[0] = values_.view_in(summand(present), whole.inputs[present]);
            }
            for (int input = 0; input < ir::max_inputs && !is_alone; ++input) {
                ir::TensorId& id = op.inputs[input];
                if (id == none) continue;
                id = input < 2 && partial[input] ? values_.view_in(summand(input), id) : values_.whole(id, op.device);
            }
            summands[op.device] = give_output(op, output);
            ops.push_back(op);
        }
        for (const ir::Op& op : ops) values_.add_on_device(op);
        rewritten(whole.output).summands = std::move(summands);
        return true;
    }

    std::optional<Division> division_of(ir::TensorId id) {
        if (id == none || values_.of(id).group != group_) return {};
        const std::optional<device::DividedView> divided = values_.divided(id);
        return divided ? std::optional(divided->division) : std::nullopt;
    }

    Split split_for_sole_owner(const ir::Op& op, const device::Device* owner) {
        Split split{all_with(owner, tensor(op.output)).runs};
        for (int input = 0; input < ir::max_inputs; ++input) {
            if (op.inputs[input] != none) split.inputs[input] = all_with(owner, tensor(op.inputs[input]));
        }
        // This is where a layer's devices would add up their results, had the others any heads.
        const bool ends_layer = (op.operation.is<ir::MulMat>() || op.operation.is<ir::MulMatId>()) &&
                                values_.of(op.inputs[0]).is_stored && division_of(op.inputs[1]) == split.inputs[1];
        if (!ends_layer || !replaces_value(op)) split.output = all_with(owner, tensor(op.output));
        return split;
    }

    std::optional<Split> split_by(const Way& way, const ir::Op& op, const device::Runs& work) const {
        Split split{work};
        const auto divide = [&](ir::TensorId id, Cut cut, std::optional<Division>& division) {
            if (id == none || cut.axis == none || tensor(id).shape[cut.axis] == 1) return true;
            const std::optional<device::Runs> runs = rescale(work, tensor(id).shape[cut.axis], cut.tiled);
            if (runs) division = Division{cut.axis, *runs};
            return runs && division->suits(tensor(id).type);
        };
        for (int input = 0; input < ir::max_inputs; ++input) {
            if (!divide(op.inputs[input], way.inputs[input], split.inputs[input])) return {};
        }
        if (!divide(op.output, way.output, split.output)) return {};
        return split;
    }

    /// The split in which an input, or with `none` the output, keeps this division.
    std::optional<Split> split_led_by(const ir::Op& op, int lead, const Division& division) {
        if (const device::Device* const owner = division.runs.sole_owner()) return split_for_sole_owner(op, owner);
        if (op.operation.is<ir::Copy>()) {
            const ir::Tensor from = tensor(op.inputs[0]);
            const ir::Tensor to = tensor(op.output);
            const auto input = lead == none ? reshaped(division, to.shape, from.shape) : division;
            const auto output = lead == none ? division : reshaped(division, from.shape, to.shape);
            if (!input || !output || !input->suits(from.type) || !output->suits(to.type)) return {};
            return Split{division.runs, {input}, output};
        }
        if (op.operation.is<ir::Concat>() && op.operation.as<ir::Concat>().axis == division.axis) return split_join(op);
        for (const Way& way : ways_to_cut(program_, op)) {
            const Cut cut = lead == none ? way.output : way.inputs[lead];
            const auto work = cut.axis == division.axis ? rescale(division.runs, way.length, cut.tiled) : std::nullopt;
            if (auto split = work ? split_by(way, op, *work) : std::nullopt) return split;
        }
        return {};
    }

    /// Two tensors joined along the axis that both are divided along.
    std::optional<Split> split_join(const ir::Op& op) {
        const int axis = op.operation.as<ir::Concat>().axis;
        const std::optional<Division> first = division_of(op.inputs[0]);
        const std::optional<Division> second = division_of(op.inputs[1]);
        const auto has_both_or_neither = [&](const device::Device* member) {
            return (first->runs.length_of(member) == 0) == (second->runs.length_of(member) == 0);
        };
        if (!first || !second || first->axis != axis || second->axis != axis ||
            !std::ranges::all_of(group_->members(), has_both_or_neither))
            return {};
        Division joined = *first;
        joined.runs.add(second->runs);
        return Split{joined.runs, {first, second}, joined};
    }

    /// What is costliest to move decides: a cache that is written, then weights, and then results.
    std::optional<Split> choose_split(const ir::Op& op) {
        if (std::ranges::any_of(op.inputs, [&](ir::TensorId id) { return id != none && tensor(id).empty(); }))
            return {};
        if (!replaces_value(op)) {
            const std::optional<Division> division = division_of(op.output);
            // Its result has two parts, which only a buffer of its own can describe.
            if (!division || op.operation.is<ir::GatedDeltaNet>()) return {};
            std::optional<Split> split = split_led_by(op, none, *division);
            return split && split->output == division ? split : std::nullopt;
        }
        std::vector<std::tuple<int, int, Division>> leads;
        for (int input = 0; input < ir::max_inputs; ++input) {
            const std::optional<Division> division = division_of(op.inputs[input]);
            if (!division) continue;
            const int rank = values_.of(op.inputs[input]).is_stored   ? 0
                             : division->runs.sole_owner() == nullptr ? 1
                                                                      : 2;
            leads.emplace_back(rank, input, *division);
        }
        std::ranges::stable_sort(leads, {}, [](const auto& lead) { return std::get<0>(lead); });
        for (const auto& [rank, input, division] : leads) {
            if (std::optional<Split> split = split_led_by(op, input, division)) return split;
        }
        return &op == last_product_ ? split_mirrored_rows(op) : std::nullopt;
    }

    /// Clients mirror an output matrix that is also the table of embeddings. The last result is gathered anyway, so
    /// each device need only multiply some of the rows that it has.
    std::optional<Split> split_mirrored_rows(const ir::Op& op) {
        const ir::Tensor weights = tensor(op.inputs[0]);
        if (!values_.of(op.inputs[0]).is_stored || !device::ShardedMemoryKind::is_matrix(weights)) return {};
        std::vector<device::ShardedMemoryKind::Share> shares;
        for (const device::Device* member : group_->members()) shares.push_back({member, 1});
        const Division rows = device::divide_rows(weights.shape[1], shares);
        return rows.runs.sole_owner() == nullptr ? split_led_by(op, 0, rows) : std::nullopt;
    }

    Ownership ownership_of_result(const ir::Op& op, const Split& split) const {
        const ir::Tensor result = tensor(op.output);
        if (!op.operation.is<ir::GatedDeltaNet>() || split.work.sole_owner() != nullptr)
            return Ownership::of(result, *split.output);
        const auto [d, heads, tokens, sequences] = tensor(op.inputs[2]).shape;
        Ownership ownership = Ownership::of({Type::f32, {d, heads, tokens * sequences, 1}}, {1, split.work});
        ownership.add({Type::f32, {d * d, heads, (result.shape[1] - tokens * sequences) / d, 1}}, {1, split.work});
        return ownership;
    }

    ir::TensorType local_result(const ir::Op& op, const Split& split, const device::Device* member) const {
        ir::TensorType type = tensor(op.output);
        if (split.output) type.shape[split.output->axis] = split.output->runs.length_of(member);
        return type;
    }

    bool add_split(const ir::Op& whole) {
        const std::optional<Split> split = choose_split(whole);
        if (!split) return false;
        const bool replaces = replaces_value(whole);
        PerDevice results = values_.no_buffers();
        std::vector<ir::Op> ops;
        for (const device::Device* member : group_->members()) {
            if (split->work.length_of(member) == 0) continue;
            ir::Op& op = ops.emplace_back(on(whole, member));
            for (int input = 0; input < ir::max_inputs; ++input) {
                ir::TensorId& id = op.inputs[input];
                const std::optional<Division>& division = split->inputs[input];
                if (id != none) id = division ? values_.part(id, *division, op.device) : values_.whole(id, op.device);
            }
            if (replaces) {
                results[op.device] = give_output(op, local_result(whole, *split, member));
            } else {
                op.output = values_.part(whole.output, *split->output, op.device);
            }
            const ir::Tensor output = tensor(op.output);
            if (op.operation.is<ir::Copy>()) op.operation = ir::Operation::of(ir::Copy{output});
            if (op.operation.is<ir::Repeat>()) op.operation = ir::Operation::of(ir::Repeat{output.shape});
        }
        for (const ir::Op& op : ops) values_.add_on_device(op);

        if (!replaces) results = values_.of(whole.output).shares;
        Value& result = rewritten(whole.output);
        (split->output ? result.shares : result.summands) = std::move(results);
        if (replaces && split->output) result.ownership = ownership_of_result(whole, *split);
        return true;
    }

    ir::Program& program_;
    const TensorLabel& label_;
    Values values_;
    const ir::Op* last_product_ = nullptr;
    /// Of the present op, or null.
    const device::ShardedMemoryKind* group_ = nullptr;
    /// That of the client's memory which was last used.
    const device::ShardedMemoryKind* last_group_ = nullptr;
};

}  // namespace

void shard(ir::Program& program, Devices devices, const FindSharded& find, bool observed, Origins& origins,
           const TensorLabel& label) {
    Sharder(program, devices, find, origins, label).run(observed);
}

}  // namespace tenon::compile
