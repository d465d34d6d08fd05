#pragma once

#include <span>
#include <vector>

#include "base/topology.h"

// Which threads go on which cores.
namespace tenon {

enum class NumaStrategy {
    /// Threads that fit on one node's fast cores are left to the system. More are distributed.
    automatic,
    /// Over all nodes, even if they are few, since each node brings its own memory channels.
    distribute,
    /// On the node where the choice was made.
    isolate,
};

/// For the whole process, from the next run on.
void choose_numa_strategy(NumaStrategy strategy);

/// Whether a strategy has been chosen, and the process has CPUs on several nodes.
bool places_by_node();

/// Where a thread runs. It is given a group of cores and not one, so that processes can share a machine.
struct Seat {
    cpu_set_t cpus;
    /// Its share of the work, relative to the others'.
    int weight;
};

/// Neighbouring threads share a node, so that the neighbouring rows that they read stay in its memory. Empty where the
/// system is left to place them. `home` is the node for `isolate`.
std::vector<Seat> place_threads(std::span<const CoreGroup> groups, int threads, NumaStrategy strategy, int home);

/// The same for this process and its strategy.
std::vector<Seat> place_threads(int threads);

/// Changes whenever `place_threads` may give another answer.
int placement_version();

/// One for each physical core that the process may use.
int default_threads();

}  // namespace tenon
