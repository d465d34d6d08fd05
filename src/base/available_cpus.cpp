#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "base/thread_pool.h"

namespace tenon {
namespace {

cpu_set_t thread_cpus() {
    cpu_set_t cpus{};
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
}

/// What loaded the library.
const struct {
    pid_t process = getpid();
    cpu_set_t cpus = thread_cpus();
} loader;

/// With OMP_PROC_BIND, GCC's OpenMP pins the main thread as it is loaded, perhaps before us. Its places are the only
/// record of what the process had. Other runtimes pin at their first parallel region.
cpu_set_t openmp_places() {
    cpu_set_t cpus{};
    void* const runtime = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (runtime == nullptr) return cpus;
    const auto count = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
    const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
    const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
    // LLVM's runtime can stand under this name, and pins the thread that first asks it.
    const cpu_set_t before = thread_cpus();
    for (int place = 0; count != nullptr && place < count(); ++place) {
        std::vector<int> members(size_of(place));
        list(place, members.data());
        for (const int cpu : members) CPU_SET(cpu, &cpus);
    }
    sched_setaffinity(0, sizeof before, &before);
    dlclose(runtime);
    return cpus;
}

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

cpu_set_t process_cpus() {
    cpu_set_t cpus = thread_cpus();
    // The child of a fork that pins itself is a process of its own, which means to stay there.
    if (getpid() != loader.process) return cpus;
    static const cpu_set_t places = openmp_places();
    CPU_OR(&cpus, &cpus, &places);
    CPU_OR(&cpus, &cpus, &loader.cpus);
    return cpus;
}

int available_cpus() {
    const cpu_set_t allowed = process_cpus();
    int cpus = CPU_COUNT(&allowed);
    // There are more than a set can hold.
    if (cpus == 0) cpus = static_cast<int>(std::thread::hardware_concurrency());
    static const std::optional<double> quota = cpu_quota("/sys/fs/cgroup", own_cpu_group());
    if (quota) cpus = std::min(cpus, static_cast<int>(std::ceil(*quota)));
    return std::max(cpus, 1);
}

}  // namespace tenon
