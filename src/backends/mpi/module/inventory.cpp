#include "backends/mpi/module/inventory.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>

#include "base/available_memory.h"
#include "base/placement.h"
#include "base/thread_pool.h"
#include "device/bus_address.h"

/// The build writes it.
extern const char* source_digest;

namespace tenon::mpi {
namespace {

/// It is a message of its own, so that any two builds can read it.
void require_same_build(Link& link) {
    const auto* const own = reinterpret_cast<const std::byte*>(source_digest);
    const std::vector<Bytes> all = link.all_gather({own, own + std::strlen(source_digest)});
    const auto other = std::ranges::find_if(all, [&](const Bytes& build) { return build != all.front(); });
    if (other == all.end()) return;
    // One message is enough.
    if (link.rank() != 0) link.receive(0, Tag::commands);
    link.abort(static_cast<int>(other - all.begin()),
               format("it has another build of Tenon than {}. Install the same one on all machines.", link.name_of(0)));
}

/// 0 if it is not set.
int chosen_threads() {
    const std::string_view text = std::getenv("TENON_RANK_THREADS") != nullptr ? std::getenv("TENON_RANK_THREADS") : "";
    int threads = 0;
    const bool is_number =
        std::from_chars(text.data(), text.data() + text.size(), threads).ptr == text.data() + text.size();
    require(text.empty() || (is_number && threads > 0), "TENON_RANK_THREADS is '{}', which is no count of threads",
            text);
    return threads;
}

Bytes describe_own(const Devices& own) {
    const uint64_t system = free_system_memory().value_or(own.front()->memory_use().free);
    const uint64_t limit = std::min({system, free_cgroup_memory().value_or(system),
                                     free_address_space().value_or(system), free_data_segment().value_or(system)});
    ByteWriter writer;
    writer.put(process_cpus(), default_threads(), chosen_threads(), limit, system, uint64_t{own.size()});
    for (const device::Device* device : own) {
        std::string identity = format("{} {}", device->name(), device->description());
        std::string kernels = device->kind() == device::DeviceKind::cpu ? "" : device->description();
        for (const device::Feature& feature : device->features()) {
            if (feature.name == device::bus_address_name) identity = feature.value;
            kernels += format(" {}={}", feature.name, feature.value);
        }
        writer.put(std::string(device->name()), std::string(device->description()), identity, kernels,
                   uint64_t{device->memory().alignment()}, uint64_t{device->memory().max_size()});
    }
    return std::move(writer.bytes);
}

bool overlap(const cpu_set_t& a, const cpu_set_t& b) {
    cpu_set_t both;
    CPU_AND(&both, &a, &b);
    return CPU_COUNT(&both) > 0;
}

/// Each card goes to the rank that has fewest so far, of those that see it.
void assign_gpus(std::vector<Rank>& ranks, const std::vector<int>& neighbours) {
    std::map<std::string, std::vector<std::pair<int, Offer*>>> offers;
    for (const int rank : neighbours) {
        for (Offer& offer : std::span(ranks[rank].devices).subspan(1))
            offers[offer.identity].emplace_back(rank, &offer);
    }
    const auto count_so_far = [&](const auto& bid) {
        return std::ranges::count_if(ranks[bid.first].devices, &Offer::is_assigned);
    };
    for (const auto& [identity, bids] : offers) std::ranges::min(bids, {}, count_so_far).second->is_assigned = true;
}

}  // namespace

std::vector<Rank> take_inventory(Link& link, const Devices& own) {
    require_same_build(link);
    std::vector<Rank> ranks;
    std::vector<int> chosen;
    std::map<std::string, std::vector<int>> by_host;
    for (const Bytes& message : link.all_gather(describe_own(own))) {
        by_host[link.host_of(static_cast<int>(ranks.size()))].push_back(static_cast<int>(ranks.size()));
        ByteReader reader(message);
        Rank& rank = ranks.emplace_back();
        reader.get(rank.cpus, rank.threads, chosen.emplace_back(), rank.memory_limit, rank.memory_share);
        rank.devices.resize(reader.count(1));
        for (Offer& offer : rank.devices)
            reader.get(offer.name, offer.description, offer.identity, offer.kernels, offer.alignment, offer.max_size);
    }
    for (const auto& [host, neighbours] : by_host) {
        assign_gpus(ranks, neighbours);
        const uint64_t memory = ranks[neighbours.front()].memory_share / neighbours.size();
        for (const int index : neighbours) {
            Rank& rank = ranks[index];
            const auto sharing =
                std::ranges::count_if(neighbours, [&](int other) { return overlap(rank.cpus, ranks[other].cpus); });
            rank.threads = chosen[index] != 0 ? chosen[index] : std::max(1, rank.threads / static_cast<int>(sharing));
            rank.memory_share = std::min(memory, rank.memory_limit);
        }
    }
    return ranks;
}

}  // namespace tenon::mpi
