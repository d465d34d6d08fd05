#pragma once

#include <optional>

#include "cli/options.h"
#include "models/memory/ranks.h"

namespace tenon::cli {

/// The part of `tenon plan` that predicts a run on several ranks.
class RankPlan {
public:
    void declare(Options& options);

    /// Whether it was asked for, or the process is in a job. Throws for flags that then mean nothing.
    bool is_wanted() const;
    bool names_ranks() const { return ranks_.has_value(); }

    /// Measures what was not given. As JSON, it is the members of an object.
    std::string report(const models::Checkpoint& checkpoint, const models::SessionOptions& options, bool as_json) const;

private:
    std::vector<int64_t> counts() const;
    double read_bytes_per_second() const;
    std::vector<models::Network> networks() const;

    std::optional<std::string> ranks_;
    float memory_bandwidth_ = 0;
    float network_bandwidth_ = 0;
    float network_latency_ = -1;
};

}  // namespace tenon::cli
