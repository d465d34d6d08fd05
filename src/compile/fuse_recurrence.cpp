// Finds recurrent ops whose states are copied out of a cache and back, so that they work on the cache itself. A delta
// rule also normalises its own queries and keys.

#include <algorithm>

#include "compile/compile.h"
#include "compile/regrouping.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

// Bounds the cost of the conflict checks.
constexpr int32_t max_distance = 64;

bool has_one_snapshot(const ir::Operation& operation) {
    if (operation.is<ir::GatedDeltaNet>()) return operation.as<ir::GatedDeltaNet>().snapshots == 1;
    if (operation.is<ir::SsmScan>()) return operation.as<ir::SsmScan>().snapshots == 1;
    return ir::recurrent_inputs(operation).has_value();
}

const ir::Tensor& old_states_of(const ir::Program& program, const ir::Op& rule) {
    return program.tensors[rule.inputs[ir::recurrent_inputs(rule.operation).value().states]];
}

const ir::Tensor& values_of(const ir::Program& program, const ir::Op& rule) {
    return program.tensors[rule.inputs[ir::recurrent_inputs(rule.operation).value().values]];
}

/// A recurrent op with one snapshot, and the ops around it.
struct Candidate {
    int32_t rule;
    /// The last op that wrote the buffer of its state.
    int32_t source;
    /// The end of its result.
    ir::Tensor new_states;
    /// The other ops that touch those.
    std::vector<int32_t> users;
};

ir::Tensor new_states_of(const ir::Program& program, const ir::Op& rule) {
    const ir::Tensor& result = program.tensors[rule.output];
    const ir::Tensor& values = values_of(program, rule);
    return {ir::Layout::dense({Type::f32, {result.elements() - values.elements(), 1, 1, 1}}), result.buffer,
            result.offset + row_bytes(Type::f32, values.elements())};
}

std::vector<Candidate> find_candidates(const ir::Program& program) {
    std::vector<Candidate> candidates;
    std::vector<int32_t> last_writers(program.buffers.size(), ir::none);
    std::vector<int32_t> candidate_of(program.buffers.size(), ir::none);
    for (int32_t index = 0; index < std::ssize(program.ops); ++index) {
        const ir::Op& op = program.ops[index];
        const auto note_use = [&](ir::TensorId id) {
            if (id == ir::none || candidate_of[program.tensors[id].buffer] == ir::none) return;
            Candidate& candidate = candidates[candidate_of[program.tensors[id].buffer]];
            if (overlap(program.tensors[id], candidate.new_states)) candidate.users.push_back(index);
        };
        std::ranges::for_each(op.inputs, note_use);
        note_use(op.output);

        const ir::BufferId result = program.tensors[op.output].buffer;
        if (has_one_snapshot(op.operation) && program.buffers[result].storage == ir::Storage::transient &&
            last_writers[result] == ir::none && !program.tensors[op.output].empty()) {
            candidate_of[result] = static_cast<int32_t>(candidates.size());
            const int32_t source = last_writers[old_states_of(program, op).buffer];
            candidates.push_back({index, source, new_states_of(program, op), {}});
        }
        last_writers[result] = index;
    }
    return candidates;
}

bool are_same_floats(const ir::Tensor& a, const ir::Tensor& b) {
    return a.buffer == b.buffer && a.offset == b.offset && a.elements() == b.elements() && a.type == Type::f32 &&
           b.type == Type::f32 && a.is_dense() && b.is_dense();
}

/// Whether any state in the table is either the place of the new one or apart from it.
bool is_one_of_or_apart(const ir::Tensor& table, const ir::Tensor& stored) {
    return !overlap(table, stored) || (table.is_dense() && (stored.offset - table.offset) % stored.extent() == 0);
}

/// Whether the op takes the rule's one state from such a table. With several sequences, one's new state could replace
/// what another has yet to read.
bool gathers_state(const ir::Program& program, const Dataflow& flow, const ir::Op& op, const ir::Op& rule,
                   const ir::Tensor& stored) {
    if (!op.operation.is<ir::GetRows>() || rule.operation.is<ir::SsmScan>() || values_of(program, rule).shape[3] != 1)
        return false;
    const ir::Tensor& table = program.tensors[op.inputs[0]];
    return is_one_of_or_apart(table, stored) && table.shape[0] == stored.elements() &&
           program.tensors[op.output].rows() == 1 &&
           are_same_floats(program.tensors[op.output], old_states_of(program, rule)) &&
           flow.are_private({&op.output, 1}) && !overlap(program.tensors[op.inputs[1]], stored);
}

/// Whether the op copies all the new states to a place that the rule uses for nothing but the old ones.
bool stores_states(const ir::Program& program, const ir::Op& op, const ir::Op& rule, const ir::Tensor& new_states) {
    const ir::Tensor& stored = program.tensors[op.output];
    if (!op.operation.is<ir::Copy>() || !are_same_floats(program.tensors[op.inputs[0]], new_states) ||
        stored.type != Type::f32 || !stored.is_dense() || stored.buffer == new_states.buffer) {
        return false;
    }
    const int states = ir::recurrent_inputs(rule.operation).value().states;
    for (int i = 0; i < ir::max_inputs; ++i) {
        if (i != states && rule.inputs[i] != ir::none && overlap(program.tensors[rule.inputs[i]], stored)) return false;
    }
    const ir::Tensor& old_states = old_states_of(program, rule);
    // This op has the table itself as its input.
    if (rule.operation.is<ir::SsmScan>() && values_of(program, rule).shape[3] == 1)
        return is_one_of_or_apart(old_states, stored);
    return !overlap(old_states, stored) || (!rule.operation.is<ir::SsmScan>() && are_same_floats(old_states, stored));
}

/// The ops that normalise the rule's queries and keys for it alone, from rows that its step does not overwrite.
std::vector<int32_t> norms_of(const ir::Program& program, const Dataflow& flow, int32_t rule,
                              const ir::Tensor& stored) {
    const auto private_writer = [&](ir::TensorId id, int32_t reader) {
        if (flow.sole_reader(id) != reader) return ir::none;
        for (int32_t index = reader - 1; index >= std::max(rule - max_distance, 0); --index) {
            if (program.ops[index].output == id) return index;
        }
        return ir::none;
    };
    std::vector<int32_t> members;
    for (const ir::TensorId input : std::span(program.ops[rule].inputs).first(2)) {
        const int32_t last = private_writer(input, rule);
        if (last == ir::none) continue;
        const bool is_scaled = program.ops[last].operation.is<ir::Scale>();
        const int32_t first = is_scaled ? private_writer(program.ops[last].inputs[0], last) : last;
        if (first == ir::none) continue;
        const ir::Op& norm = program.ops[first];
        if (!norm.operation.is<ir::RmsNorm>() && !norm.operation.is<ir::L2Norm>()) continue;
        if (overlap(program.tensors[norm.inputs[0]], stored)) continue;
        members.push_back(first);
        if (is_scaled) members.push_back(last);
    }
    return members;
}

}  // namespace

void fuse_recurrence(ir::Program& program, Devices devices) {
    const auto& ops = program.ops;
    if (std::ranges::none_of(ops, [](const ir::Op& op) { return has_one_snapshot(op.operation); })) return;
    const Dataflow flow(program);
    Regrouping regrouping(program);
    for (const Candidate& candidate : find_candidates(program)) {
        const ir::Op& rule = ops[candidate.rule];
        if (candidate.users.size() != 1) continue;
        const int32_t store = candidate.users.front();
        if (!stores_states(program, ops[store], rule, candidate.new_states)) continue;
        const ir::Tensor& stored = program.tensors[ops[store].output];

        const auto is_free = [&](int32_t index) {
            return std::abs(index - candidate.rule) <= max_distance && ops[index].device == rule.device &&
                   !regrouping.is_taken(index);
        };
        std::vector<int32_t> members;
        const auto try_add = [&](std::vector<int32_t> more) {
            more.insert(more.end(), members.begin(), members.end());
            std::ranges::sort(more);
            if (std::ranges::all_of(more, is_free) && regrouping.can_meet_at(candidate.rule, more, flow) &&
                devices[rule.device]->supports_fused(program, regrouping.step_of(more, ir::Fusion::recurrence))) {
                members = std::move(more);
            }
        };
        try_add({candidate.rule, store});
        if (members.empty()) continue;
        if (candidate.source != ir::none && gathers_state(program, flow, ops[candidate.source], rule, stored))
            try_add({candidate.source});
        if (rule.operation.is<ir::GatedDeltaNet>()) try_add(norms_of(program, flow, candidate.rule, stored));

        regrouping.add(candidate.rule, members, regrouping.step_of(members, ir::Fusion::recurrence));
        for (const int32_t member : members) {
            if (member < candidate.rule)
                program.buffers[program.tensors[ops[member].output].buffer].storage = ir::Storage::elided;
        }
    }
    regrouping.apply();
}

}  // namespace tenon::compile
