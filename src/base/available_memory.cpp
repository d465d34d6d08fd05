#include "base/available_memory.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace tenon {
namespace {

/// The number that follows `key` at the start of a line. Version 2's "max" is none.
std::optional<uint64_t> read_number(const std::string& path, const std::string& key = "") {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        uint64_t number = 0;
        if (line.starts_with(key) && std::istringstream(line.substr(key.size())) >> number) return number;
    }
    return {};
}

uint64_t left(uint64_t limit, uint64_t used) {
    return limit - std::min(limit, used);
}

std::optional<uint64_t> left_under(int resource, const char* usage) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
    return left(limit.rlim_cur, read_number("/proc/self/status", usage).value_or(0) << 10);
}

struct CgroupFiles {
    const char *mount, *limit, *usage, *active_cache, *inactive_cache;
};

constexpr CgroupFiles version_1 = {"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                                   "total_active_file ", "total_inactive_file "};
constexpr CgroupFiles version_2 = {"/sys/fs/cgroup", "/memory.max", "/memory.current", "active_file ",
                                   "inactive_file "};

std::optional<uint64_t> free_in_group(const std::string& folder, const CgroupFiles& files) {
    const std::optional<uint64_t> limit = read_number(folder + files.limit);
    if (!limit) return {};
    const auto statistic = [&](const char* key) { return read_number(folder + "/memory.stat", key).value_or(0); };
    const uint64_t cache = statistic(files.active_cache) + statistic(files.inactive_cache);
    return left(*limit, left(read_number(folder + files.usage).value_or(0), cache));
}

}  // namespace

std::optional<uint64_t> free_system_memory(const std::string& root) {
    const std::optional<uint64_t> kibibytes = read_number(root + "/proc/meminfo", "MemAvailable:");
    return kibibytes ? std::optional(*kibibytes << 10) : std::nullopt;
}

std::optional<uint64_t> free_cgroup_memory(const std::string& root) {
    std::optional<uint64_t> least;
    std::ifstream listing(root + "/proc/self/cgroup");
    std::string id, controllers, group;
    while (std::getline(listing, id, ':') && std::getline(listing, controllers, ':') && std::getline(listing, group)) {
        if (!controllers.empty() && controllers.find("memory") == std::string::npos) continue;
        const CgroupFiles& files = controllers.empty() ? version_2 : version_1;
        for (size_t end = group.size(); end != std::string::npos; end = group.rfind('/')) {
            group.resize(end);
            const std::optional<uint64_t> room = free_in_group((root + files.mount).append(group), files);
            if (room && (!least || *room < *least)) least = room;
        }
    }
    return least;
}

std::optional<uint64_t> free_address_space() {
    return left_under(RLIMIT_AS, "VmSize:");
}

std::optional<uint64_t> free_data_segment() {
    return left_under(RLIMIT_DATA, "VmData:");
}

uint64_t peak_resident_memory() {
    return read_number("/proc/self/status", "VmHWM:").value_or(0) << 10;
}

uint64_t address_space_per_thread() {
    size_t stack = 0;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &stack);
    pthread_attr_destroy(&defaults);
    return stack + (64 << 20);
}

}  // namespace tenon
