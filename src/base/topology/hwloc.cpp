#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "base/topology.h"

namespace tenon {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology load_topology() {
    hwloc_topology_t handle = nullptr;
    if (hwloc_topology_init(&handle) != 0) return {nullptr, hwloc_topology_destroy};
    Topology topology(handle, hwloc_topology_destroy);
    // Otherwise hwloc moves the calling thread to each CPU in turn, to ask it what it is.
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (hwloc_topology_load(handle) != 0) topology.reset();
    return topology;
}

int node_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus) {
    int index = 0;
    hwloc_const_cpuset_t previous = nullptr;
    for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));) {
        if (previous != nullptr && hwloc_bitmap_intersects(previous, node->cpuset) != 0) continue;
        if (hwloc_bitmap_intersects(node->cpuset, cpus) != 0) return index;
        previous = node->cpuset;
        ++index;
    }
    return 0;
}

/// Cores that differ only in their top speed, as the favoured ones of a desktop processor do, are kinds to hwloc too.
bool is_efficiency_core(hwloc_topology_t topology, hwloc_const_cpuset_t cpus) {
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpus, 0);
    if (kind < 0 || hwloc_cpukinds_get_nr(topology, 0) < 2) return false;
    hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0);
    const std::span facts(infos, count);
    const auto value_of = [&](std::string_view name) -> std::string_view {
        const auto found = std::ranges::find_if(facts, [&](const hwloc_info_s& fact) { return fact.name == name; });
        return found == facts.end() ? "" : found->value;
    };
    if (const std::string_view type = value_of("CoreType"); !type.empty()) return type == "IntelAtom";
    // On Arm, Linux rates the fastest cores 1024.
    const std::string capacity(value_of("LinuxCapacity"));
    return !capacity.empty() && std::strtol(capacity.c_str(), nullptr, 10) < 700;
}

}  // namespace

std::vector<CoreGroup> core_groups(const cpu_set_t& allowed) {
    const Topology topology = load_topology();
    if (!topology) return {};
    std::vector<CoreGroup> groups;
    const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology.get(), depth, core));) {
        CoreGroup own{{}, 1, node_of(topology.get(), core->cpuset), is_efficiency_core(topology.get(), core->cpuset)};
        for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) >= 0;) {
            if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &own.cpus);
        }
        if (CPU_COUNT(&own.cpus) == 0) continue;
        const auto same = std::ranges::find_if(
            groups, [&](const CoreGroup& group) { return group.node == own.node && group.efficient == own.efficient; });
        if (same == groups.end()) {
            groups.push_back(own);
        } else {
            CPU_OR(&same->cpus, &same->cpus, &own.cpus);
            ++same->cores;
        }
    }
    std::ranges::sort(groups, {}, [](const CoreGroup& group) { return std::tuple(group.node, group.efficient); });
    return groups;
}

}  // namespace tenon
