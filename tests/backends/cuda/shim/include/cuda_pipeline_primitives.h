// Copies from global to shared memory that a thread waits for later.
#pragma once

#include "backends/cuda/shim/shim.h"

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) {
    shim::start_copy(to, from, bytes);
}

inline void __pipeline_commit() {
    shim::commit_copies();
}

inline void __pipeline_wait_prior(size_t groups) {
    shim::finish_copies(groups);
}
