#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::models {

/// The losses of a fine-tuning run, in nats for each target.
struct History {
    /// For each step.
    std::vector<float> training;
    /// After how many steps the held-out loss was measured, and what it was.
    std::vector<int64_t> held_out_steps;
    std::vector<float> held_out;

    int64_t steps() const { return std::ssize(training); }
};

/// Both losses against the step, as an SVG picture.
std::string plot(const History& history);

}  // namespace tenon::models
