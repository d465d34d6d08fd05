#include "base/placement.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/thread_pool.h"

namespace tenon {
namespace {

std::atomic<NumaStrategy> chosen_strategy = NumaStrategy::automatic;
std::atomic<int> home_node = 0;
std::atomic<int> choices = 0;

/// Reading the topology takes milliseconds, so it is done once.
const std::vector<CoreGroup>& process_groups() {
    static const auto* const groups = new std::vector(core_groups(process_cpus()));
    return *groups;
}

/// Whether the process still has all those CPUs. The child of a fork may have given some up.
bool has_all(std::span<const CoreGroup> groups) {
    const cpu_set_t allowed = process_cpus();
    return std::ranges::all_of(groups, [&](const CoreGroup& group) {
        cpu_set_t both;
        CPU_AND(&both, &allowed, &group.cpus);
        return CPU_EQUAL(&both, &group.cpus);
    });
}

/// Fast cores fill first, then small ones, then second hardware threads; among equals, the emptiest group.
std::vector<int> threads_in_each(std::span<const CoreGroup> groups, int threads) {
    std::vector<int> counts(groups.size());
    const auto crowding = [&](size_t i) {
        const CoreGroup& group = groups[i];
        const int full = counts[i] / CPU_COUNT(&group.cpus);
        const int tier = counts[i] < group.cores ? (group.efficient ? 1 : 0) : 2 + full;
        return std::pair(tier, static_cast<double>(counts[i]) / group.cores);
    };
    for (int thread = 0; thread < threads; ++thread) {
        size_t best = 0;
        for (size_t i = 1; i < groups.size(); ++i) {
            if (crowding(i) < crowding(best)) best = i;
        }
        ++counts[best];
    }
    return counts;
}

}  // namespace

void choose_numa_strategy(NumaStrategy strategy) {
    const int cpu = sched_getcpu();
    for (const CoreGroup& group : process_groups()) {
        if (cpu >= 0 && CPU_ISSET(cpu, &group.cpus)) home_node = group.node;
    }
    chosen_strategy = strategy;
    ++choices;
}

bool places_by_node() {
    if (chosen_strategy == NumaStrategy::automatic) return false;
    const std::vector<CoreGroup>& groups = process_groups();
    return !groups.empty() && groups.front().node != groups.back().node;
}

std::vector<Seat> place_threads(std::span<const CoreGroup> groups, int threads, NumaStrategy strategy, int home) {
    const auto holds_all = [&](const CoreGroup& group) { return !group.efficient && group.cores >= threads; };
    if (groups.size() < 2 || (strategy == NumaStrategy::automatic && std::ranges::any_of(groups, holds_all))) return {};

    std::vector<CoreGroup> usable(groups.begin(), groups.end());
    if (strategy == NumaStrategy::isolate) {
        std::erase_if(usable, [&](const CoreGroup& group) { return group.node != home; });
        if (usable.empty()) return {};
    }
    const std::vector<int> counts = threads_in_each(usable, threads);
    std::vector<Seat> seats;
    for (size_t i = 0; i < usable.size(); ++i) {
        // Small cores have vector units half as wide. Threads that finish early make up for the error.
        seats.insert(seats.end(), counts[i], {usable[i].cpus, usable[i].efficient ? 1 : 2});
    }
    return seats;
}

std::vector<Seat> place_threads(int threads) {
    if (!has_all(process_groups())) return {};
    return place_threads(process_groups(), threads, chosen_strategy, home_node);
}

int placement_version() {
    return choices;
}

int default_threads() {
    int cores = 0;
    for (const CoreGroup& group : process_groups()) {
        if (chosen_strategy != NumaStrategy::isolate || group.node == home_node) cores += group.cores;
    }
    return cores > 0 ? std::min(cores, available_cpus()) : available_cpus();
}

}  // namespace tenon
