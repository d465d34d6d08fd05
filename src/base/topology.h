#pragma once

#include <sched.h>

#include <vector>

namespace tenon {

/// The physical cores of one kind on one NUMA node.
struct CoreGroup {
    /// All their hardware threads.
    cpu_set_t cpus;
    int cores;
    /// Nodes are counted from 0. Memory that is as near to the same cores is one node.
    int node;
    /// Whether they are the small cores of a processor that has large ones too.
    bool efficient;
};

/// By node, and within one the fastest first. Only the CPUs in `allowed` count. Empty if the machine is not known.
std::vector<CoreGroup> core_groups(const cpu_set_t& allowed);

}  // namespace tenon
