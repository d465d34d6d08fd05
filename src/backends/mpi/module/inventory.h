#pragma once

#include <sched.h>

#include <string>
#include <vector>

#include "backends/mpi/module.h"
#include "backends/mpi/module/commands.h"
#include "backends/mpi/module/link.h"

// What each rank has, and how the ranks on one machine share it.
namespace tenon::mpi {

struct Offer {
    std::string name;
    std::string description;
    /// The same for two ranks of a machine, or two back ends, that have the same card.
    std::string identity;
    /// Devices for which it is the same answer all questions about ops alike.
    std::string kernels;
    uint64_t alignment;
    uint64_t max_size;
    /// Whether this is the rank that gets it.
    bool is_assigned = false;
};

struct Rank {
    /// Its CPU first.
    std::vector<Offer> devices;
    cpu_set_t cpus;
    /// Its own part of the cores.
    int threads;
    /// The most host memory that it can take.
    uint64_t memory_limit;
    /// Its fair part of that.
    uint64_t memory_share;
};

/// Every rank must call it. Ends the job if one has another build.
std::vector<Rank> take_inventory(Link& link, const Devices& own);

}  // namespace tenon::mpi
