#include "backends/cpu/stages.h"

namespace tenon::cpu {
namespace {

// Bounds the cost of the conflict checks, and the time between two chances to stop a run.
constexpr size_t max_phases_in_stage = 32;

class Chain final : public Phase {
public:
    explicit Chain(Phases links) : Phase(1, 1), links_(std::move(links)) {}

    void furnish(Worker& worker) const override {
        for (const auto& link : links_) link->furnish(worker);
    }

    void run(int64_t /*first*/, int64_t /*end*/, Worker& worker) const override {
        for (const auto& link : links_) {
            worker.holding = Worker::nothing;
            link->run(0, link->items(worker.threads), worker);
        }
    }

private:
    Phases links_;
};

}  // namespace

void StageBuilder::add(std::unique_ptr<Phase> phase, const Footprint& footprint) {
    if (phase->items(1) == 0) return;
    const bool light = phase->is_light();
    if (shared_.size() + chain_.size() == max_phases_in_stage || footprint.conflicts_with(shared_footprint_) ||
        (!light && footprint.conflicts_with(chain_footprint_))) {
        close_stage();
    }
    (light ? chain_ : shared_).push_back(std::move(phase));
    (light ? chain_footprint_ : shared_footprint_).merge(footprint);
}

void StageBuilder::close_stage() {
    // The chain goes first, since it cannot be divided to even out the end.
    if (!chain_.empty()) shared_.insert(shared_.begin(), std::make_unique<Chain>(std::move(chain_)));
    if (!shared_.empty()) stages_.push_back(std::move(shared_));
    shared_.clear();
    chain_.clear();
    shared_footprint_.clear();
    chain_footprint_.clear();
}

std::vector<Stage> StageBuilder::finish() && {
    close_stage();
    return std::move(stages_);
}

}  // namespace tenon::cpu
