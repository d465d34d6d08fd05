#include "cli/rank_plan.h"

#include <tenon.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "models/memory/plan.h"

namespace tenon::cli {
namespace {

using namespace models;

constexpr int64_t most_ranks = 4096;

/// Empty outside a job.
std::vector<ggml_backend_dev_t> devices_of_ranks() {
    std::vector<ggml_backend_dev_t> devices;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        if (is_of_rank(ggml_backend_dev_get(i))) devices.push_back(ggml_backend_dev_get(i));
    }
    return devices;
}

struct Row {
    int64_t ranks;
    const char* split;
    std::vector<uint64_t> bytes;
    /// For each network.
    std::vector<double> speeds;
};

struct Prediction {
    int64_t context;
    double read_bytes_per_second;
    std::vector<Network> networks;
    std::vector<Row> rows;
};

std::string as_table(const Prediction& prediction) {
    std::string text = tenon::format(
        "Predicted decoding for one user, with a context of {} half full, on ranks that each read {:.1f} GB/s\n",
        prediction.context, prediction.read_bytes_per_second / 1e9);
    std::string heading = tenon::format("\n{:>5}  {:<8}{:>24}", "ranks", "split", "most on a rank");
    for (const Network& network : prediction.networks) {
        text += tenon::format("{}: {:.1f} microseconds, {:.1f} Gbit/s\n", network.name, network.latency * 1e6,
                              network.bytes_per_second * 8e-9);
        heading += tenon::format("{:>22}", network.name);
    }
    text += heading + '\n';
    for (const Row& row : prediction.rows) {
        text += tenon::format("{:>5}  {:<8}{:>24}", row.ranks, row.ranks > 1 ? row.split : "",
                              in_mebibytes(std::ranges::max(row.bytes)));
        for (const double speed : row.speeds) text += tenon::format("{:>13.1f} tokens/s", speed);
        text += '\n';
    }
    return text + "\nThe bytes are weights and KV cache. The speeds count only reading memory and the network.\n";
}

template <class Range, class Write>
std::string json_list(const Range& values, Write write, const char* separator = ", ") {
    std::string text;
    for (const auto& value : values) text += (text.empty() ? "" : separator) + write(value);
    return '[' + text + ']';
}

std::string json_of(const Prediction& prediction) {
    const auto number = [](auto value) { return tenon::format("{}", value); };
    const auto network = [](const Network& link) {
        return tenon::format(R"({{"name": "{}", "latency": {}, "bytes_per_second": {}}})", link.name, link.latency,
                             link.bytes_per_second);
    };
    const auto row = [&](const Row& one) {
        return tenon::format(R"({{"ranks": {}, "split": "{}", "bytes": {}, "tokens_per_second": {}}})", one.ranks,
                             one.split, json_list(one.bytes, number), json_list(one.speeds, number));
    };
    return tenon::format("\"read_bytes_per_second\": {},\n  \"networks\": {},\n  \"predictions\": {}",
                         prediction.read_bytes_per_second, json_list(prediction.networks, network),
                         json_list(prediction.rows, row, ",\n    "));
}

}  // namespace

void RankPlan::declare(Options& options) {
    options.text("--ranks", "N,M", ranks_,
                 "Predict the bytes and the speed on so many ranks, for a GGUF of any architecture");
    options.real("--memory-bandwidth", memory_bandwidth_, 0.001F, 1e6F,
                 "GB/s that each of them reads (default: measured here)");
    options.real("--network-bandwidth", network_bandwidth_, 0.001F, 1e6F,
                 "Gbit/s between them (default: measured in a job)");
    options.real("--network-latency", network_latency_, 0, 1e7F,
                 "Microseconds between them, one way (default: likewise)");
}

bool RankPlan::is_wanted() const {
    if ((network_bandwidth_ > 0) != (network_latency_ >= 0))
        throw UsageError("give both --network-bandwidth and --network-latency, or neither");
    if (ranks_) return !counts().empty();
    if (!devices_of_ranks().empty()) return true;
    if (memory_bandwidth_ > 0 || network_bandwidth_ > 0) throw UsageError("bandwidths and latencies need --ranks");
    return false;
}

std::vector<int64_t> RankPlan::counts() const {
    if (!ranks_) return {1, std::ssize(devices_of_ranks())};
    std::vector<int64_t> counts;
    std::istringstream words(*ranks_ + ',');
    for (std::string word; std::getline(words >> std::ws, word, ',');) {
        int64_t& count = counts.emplace_back();
        const char* const end = word.data() + word.size();
        if (std::from_chars(word.data(), end, count).ptr != end || count < 1 || count > most_ranks)
            throw UsageError(
                tenon::format("--ranks takes counts from 1 to {}, such as 4,8, not '{}'", most_ranks, *ranks_));
    }
    return counts;
}

double RankPlan::read_bytes_per_second() const {
    if (memory_bandwidth_ > 0) return memory_bandwidth_ * 1e9;
    std::vector<ggml_backend_dev_t> devices = devices_of_ranks();
    if (devices.empty()) devices.push_back(find_device("CPU"));
    std::vector<double> speeds;
    for (ggml_backend_dev_t device : devices) {
        tenon_device_limits limits{};
        require(tenon_device_measure(device, 0, &limits), "{}", tenon_last_error());
        speeds.push_back(limits.read_bytes);
    }
    return std::ranges::min(speeds);
}

std::vector<Network> RankPlan::networks() const {
    if (network_bandwidth_ > 0) return {{"given network", network_latency_ * 1e-6, network_bandwidth_ * 1e9 / 8}};
    Network slowest{"this network", 0, 0};
    for (ggml_backend_dev_t device : devices_of_ranks()) {
        tenon_link link{};
        if (!tenon_rank_measure_link(device, &link)) continue;
        slowest.latency = std::max(slowest.latency, link.latency);
        if (slowest.bytes_per_second == 0 || link.bytes_per_second < slowest.bytes_per_second)
            slowest.bytes_per_second = link.bytes_per_second;
    }
    if (slowest.bytes_per_second > 0) return {slowest};
    // Usual values for TCP through one switch, and for 100 Gbit/s links.
    return {{"10 Gb Ethernet", 25e-6, 1.15e9}, {"InfiniBand", 2e-6, 11.5e9}};
}

std::string RankPlan::report(const Checkpoint& checkpoint, const SessionOptions& options, bool as_json) const {
    const RankPlanner planner(checkpoint, options);
    Prediction prediction{planner.context(), read_bytes_per_second(), networks(), {}};
    for (const int64_t ranks : counts()) {
        for (const auto& [split, name] :
             {std::pair(RankSplit::layer, "layer"), std::pair(RankSplit::tensor, "tensor")}) {
            if (!planner.can_split(split, ranks) || (ranks == 1 && split == RankSplit::tensor)) continue;
            Row& row = prediction.rows.emplace_back(Row{ranks, name, planner.bytes_on_ranks(split, ranks), {}});
            for (const Network& network : prediction.networks)
                row.speeds.push_back(
                    planner.tokens_per_second(split, ranks, prediction.read_bytes_per_second, network));
        }
        require(!prediction.rows.empty() && prediction.rows.back().ranks == ranks,
                "{} ranks are more than the model has layers, and at most {} can split by tensor", ranks,
                GGML_BACKEND_META_MAX_DEVICES);
    }
    return as_json ? json_of(prediction) : as_table(prediction);
}

}  // namespace tenon::cli
