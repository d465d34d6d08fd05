#pragma once

#include <mutex>
#include <utility>

#include "abi/plugins/interface.h"

namespace tenon::abi::plugins {

/// Owns one of a plug-in's back ends. Any thread that touches a buffer may have to wait for it, so it has a lock.
class Queue {
public:
    explicit Queue(ggml_backend_t backend) : original(backend), functions_(backend) {}
    Queue(const Queue&) = delete;
    ~Queue() {
        wait();
        functions_.free(original);
    }

    ggml_status compute(ggml_cgraph& graph) {
        const std::lock_guard lock(mutex_);
        busy_ = true;
        return functions_.compute(original, &graph);
    }

    void wait() {
        const std::lock_guard lock(mutex_);
        if (std::exchange(busy_, false) && functions_.synchronize != nullptr) functions_.synchronize(original);
    }

    const ggml_backend_t original;

private:
    const BackendInterface functions_;
    /// A plug-in may read a tensor through the library while it computes.
    std::recursive_mutex mutex_;
    bool busy_ = false;
};

}  // namespace tenon::abi::plugins
