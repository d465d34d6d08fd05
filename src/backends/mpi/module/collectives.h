#pragma once

#include <functional>
#include <span>

#include "backends/mpi/module/commands.h"
#include "backends/mpi/module/link.h"
#include "ir/program.h"

namespace tenon::mpi {

/// Sums are made here, in the order of the ranks, and MPI only moves the terms. Its own reductions choose their order
/// by the length, so that a token's bits would depend on its batch.
class Collectives {
public:
    /// Fetches the input of one of this rank's parties.
    using Fetch = std::function<void(const Party& party, std::byte* target)>;

    explicit Collectives(Link& link) : link_(link) {}

    /// Every rank must call it, even one that has no party. The result lasts until the next call.
    const std::byte* exchange(ir::Transfer kind, size_t size, std::span<const Party> parties, const Fetch& fetch);

private:
    void gather(std::span<const Party> parties, const Fetch& fetch);
    void add_up_own(size_t count, std::span<const Party> parties, const Fetch& fetch);
    /// Gives each taker the sum of its stretch of the terms: all of them, or with `in_slices` its part.
    void reduce(size_t count, bool in_slices, std::vector<float>& sum);
    void gather_slices(size_t count);
    std::pair<size_t, size_t> slice_of(int rank, size_t count) const;

    Link& link_;
    /// The ranks that have an input, and those that have an output, in order.
    std::vector<int> givers_;
    std::vector<int> takers_;
    std::vector<float> own_;
    std::vector<float> arrived_;
    std::vector<float> slice_;
    std::vector<float> result_;
};

}  // namespace tenon::mpi
