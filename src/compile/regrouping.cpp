#include "compile/regrouping.h"

#include <algorithm>

namespace tenon::compile {

Regrouping::Regrouping(ir::Program& program) : program_(program), taken_(program.ops.size()), steps_(taken_.size()) {
    for (size_t index = 0; index < taken_.size(); index += program.ops[index].step_size) {
        const ir::Step step = program.step_at(index);
        if (step.size() == 1) continue;
        std::fill_n(taken_.begin() + index, step.size(), true);
        steps_[index].assign(step.begin(), step.end());
    }
}

std::vector<ir::Op> Regrouping::step_of(std::span<const int32_t> members, ir::Fusion fusion) const {
    std::vector<ir::Op> step;
    for (const int32_t member : members) step.push_back(program_.ops[member]);
    step.front().step_size = static_cast<uint16_t>(step.size());
    step.front().fusion = fusion;
    return step;
}

bool Regrouping::can_meet_at(int32_t place, std::span<const int32_t> members, const Dataflow& flow) const {
    return std::ranges::all_of(members, [&](int32_t member) {
        const auto conflicts = [&](const ir::Op& passed) { return flow.conflict(program_.ops[member], passed); };
        for (int32_t passed = std::min(member, place) + 1; passed < std::max(member, place); ++passed) {
            if (!std::ranges::binary_search(members, passed) && conflicts(program_.ops[passed])) return false;
            if (std::ranges::any_of(steps_[passed], conflicts)) return false;
        }
        return true;
    });
}

void Regrouping::add(int32_t place, std::span<const int32_t> members, std::vector<ir::Op> step) {
    for (const int32_t member : members) taken_[member] = true;
    steps_[place] = std::move(step);
}

void Regrouping::apply() {
    std::vector<ir::Op> reordered;
    reordered.reserve(taken_.size());
    for (size_t index = 0; index < taken_.size(); ++index) {
        if (!taken_[index]) reordered.push_back(program_.ops[index]);
        reordered.insert(reordered.end(), steps_[index].begin(), steps_[index].end());
    }
    program_.ops = std::move(reordered);
}

}  // namespace tenon::compile
