#pragma once

#include <optional>

#include "models/checkpoint/checkpoint.h"
#include "models/session_options.h"

// What a model would take and give on several ranks, from the header of a GGUF file of any architecture.
namespace tenon::models {

struct Network {
    std::string name;
    /// Seconds, one way.
    double latency;
    double bytes_per_second;
};

enum class RankSplit { layer, tensor };

class RankPlanner {
public:
    /// A context of 0 is the model's own.
    RankPlanner(const Checkpoint& checkpoint, const SessionOptions& options);

    int64_t context() const { return context_; }
    bool can_split(RankSplit split, int64_t ranks) const;
    /// The weights and the KV cache on each of that many equal ranks.
    std::vector<uint64_t> bytes_on_ranks(RankSplit split, int64_t ranks) const;
    /// For one user, with the context half full, if reading memory and the network are all that take time.
    double tokens_per_second(RankSplit split, int64_t ranks, double read_bytes_per_second,
                             const Network& network) const;

private:
    /// Tensors that are cut alike.
    struct Block {
        double stored = 0;
        /// For one token.
        double read = 0;
        /// Into how many pieces it can be cut. With 0 every rank has all of it.
        int64_t pieces = 0;
    };
    struct Layer {
        Block mixer;
        Block feed_forward;
        Block rest;
    };

    void add_cache(const Checkpoint& checkpoint, const SessionOptions& options);
    /// For each rank: the part of the block that it has.
    std::vector<double> parts_of(const Block& block, int64_t layer, RankSplit split, int64_t ranks) const;

    /// The last is the output.
    std::vector<Layer> layers_;
    int64_t context_;
    double activation_bytes_;
    double logit_bytes_ = 0;
};

}  // namespace tenon::models
