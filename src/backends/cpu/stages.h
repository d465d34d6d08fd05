#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/phase.h"
#include "device/footprint.h"

namespace tenon::cpu {

/// Phases that may all run at once. Threads wait for each other only between stages.
using Stage = Phases;

using device::Footprint;

/// Packs phases, in program order, into as few stages as their byte ranges allow. The light phases of a stage form
/// a chain that one thread runs in order, so they may depend on each other.
class StageBuilder {
public:
    void add(std::unique_ptr<Phase> phase, const Footprint& footprint);
    std::vector<Stage> finish() &&;

private:
    void close_stage();

    std::vector<Stage> stages_;
    Phases shared_;
    Footprint shared_footprint_;
    Phases chain_;
    Footprint chain_footprint_;
};

}  // namespace tenon::cpu
