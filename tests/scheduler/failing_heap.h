#pragma once

#include <cstdint>

namespace tenon::testing {

/// The program's `operator new`, which the library uses too.
struct FailingHeap {
    /// False under sanitizers, which need their own.
    static const bool works;

    /// Lets `count` allocations succeed, and fails the next. A negative count fails none.
    static void fail_after(int64_t count);
    /// Returns whether one has failed.
    static bool stop_failing();
    static int64_t living_blocks();
};

}  // namespace tenon::testing
