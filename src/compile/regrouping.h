#pragma once

#include <span>
#include <vector>

#include "compile/dataflow.h"

namespace tenon::compile {

/// Collects fused steps whose ops lie apart. The program's ops keep their indices until `apply`.
class Regrouping {
public:
    /// Ops that are in fused steps already count as taken.
    explicit Regrouping(ir::Program& program);

    bool is_taken(int32_t index) const { return taken_[index]; }

    std::vector<ir::Op> step_of(std::span<const int32_t> members, ir::Fusion fusion) const;

    /// Whether each of the members, which ascend, can move to where op `place` stands.
    bool can_meet_at(int32_t place, std::span<const int32_t> members, const Dataflow& flow) const;

    void add(int32_t place, std::span<const int32_t> members, std::vector<ir::Op> step);
    void apply();

private:
    ir::Program& program_;
    std::vector<bool> taken_;
    /// For each op: the step that runs in its place.
    std::vector<std::vector<ir::Op>> steps_;
};

}  // namespace tenon::compile
