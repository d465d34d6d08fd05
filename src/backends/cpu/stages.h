#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/phase.h"

namespace tenon::cpu {

/// Phases that may all run at once. Threads wait for each other only between stages.
using Stage = Phases;

/// The memory that a step touches.
class Footprint {
public:
    void read(const device::View& view) { add(view, false); }
    void write(const device::View& view) { add(view, true); }
    void write_anything() { ranges_.push_back({0, UINTPTR_MAX, true}); }

    /// Whether one writes what the other reads or writes.
    bool conflicts_with(const Footprint& other) const;
    void merge(const Footprint& other) { ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end()); }
    void clear() { ranges_.clear(); }

private:
    struct Range {
        uintptr_t begin;
        uintptr_t end;
        bool written;
    };
    void add(const device::View& view, bool written);

    std::vector<Range> ranges_;
};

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
