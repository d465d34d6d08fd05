#pragma once

#include <sched.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/placement.h"

namespace tenon {

/// Persistent workers that help the calling thread with a job. They spin briefly between jobs, then sleep.
class ThreadPool {
public:
    /// Workers start when first needed, and start afresh in the child of a fork.
    /// With `cpus`, workers run only there: each on one of them if `pin_each`, else on any. Without, they take the
    /// seats of `place_threads`. The first seat is left free for the caller, whose affinity is never changed.
    explicit ThreadPool(std::vector<int> cpus = {}, bool pin_each = false);
    ~ThreadPool();

    /// Calls `job(0)` here and offers `job(1)` to `job(threads - 1)` to the workers. A worker that has not begun
    /// when `job(0)` returns is excused, so the job must share its work dynamically. It must not throw.
    /// While the pool is busy with another caller, only `job(0)` runs.
    /// All run in the default floating-point mode, and the caller's is put back afterwards.
    void run(int threads, const std::function<void(int thread)>& job);

    /// The Seat::weight of each of that many threads.
    std::vector<int> weights(int threads) const;

private:
    void forget_parents_workers();

    struct State;
    std::unique_ptr<State> state_;
};

/// The CPUs that the process was given, which are more than the calling thread's if that has been pinned since.
cpu_set_t process_cpus();

/// How many threads can really run at once, given those CPUs and the container's quota.
int available_cpus();

/// The tightest CPU quota, in CPUs, of a control group and its ancestors. `root` is where groups are mounted.
std::optional<double> cpu_quota(const std::string& root, std::string group);

}  // namespace tenon
