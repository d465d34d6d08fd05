#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "backends/cpu/stages.h"
#include "base/thread_pool.h"

namespace tenon::cpu {

/// A back end's threads and their private memory, shared by all that it loads.
struct WorkerPool {
    ThreadPool threads;
    std::deque<Worker> each;

    /// Workers' memory only ever grows, so this holds for good.
    void furnish(const Phase& phase, int count);
};

/// Runs all the stages in one dispatch of the pool.
std::unique_ptr<device::Executable> make_executable(std::vector<Stage> stages, std::shared_ptr<WorkerPool> workers);

}  // namespace tenon::cpu
