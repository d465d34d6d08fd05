#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "base/thread_pool.h"

namespace tenon {
namespace {

std::optional<double> quota_of(const std::string& root, const std::string& group) {
    double quota = 0;
    double period = 0;
    // Version 2 writes "max" for no limit, which fails to parse; version 1 writes -1.
    if (!(std::ifstream(root + group + "/cpu.max") >> quota >> period)) {
        std::ifstream(root + "/cpu" + group + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(root + "/cpu" + group + "/cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return quota / period;
}

std::string own_cpu_group() {
    std::string unified;
    std::ifstream listing("/proc/self/cgroup");
    for (std::string line; std::getline(listing, line);) {
        const size_t first = line.find(':');
        const size_t second = line.find(':', first + 1);
        if (second == std::string::npos) continue;
        const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
        if (controllers.find(",cpu,") != std::string::npos) return line.substr(second + 1);
        if (controllers == ",,") unified = line.substr(second + 1);
    }
    return unified;
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root, std::string group) {
    std::optional<double> tightest;
    while (true) {
        const std::optional<double> quota = quota_of(root, group);
        if (quota && (!tightest || *quota < *tightest)) tightest = quota;
        const size_t parent = group.rfind('/');
        if (parent == std::string::npos) return tightest;
        group.resize(parent);
    }
}

int available_cpus() {
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                   ? CPU_COUNT(&allowed)
                   : static_cast<int>(std::thread::hardware_concurrency());
    static const std::optional<double> quota = cpu_quota("/sys/fs/cgroup", own_cpu_group());
    if (quota) cpus = std::min(cpus, static_cast<int>(std::ceil(*quota)));
    return std::max(cpus, 1);
}

}  // namespace tenon
