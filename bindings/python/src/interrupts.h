#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/error.h"

namespace tenon::python {

/// Lets Python's signal handlers run during long work.
class Interrupts {
public:
    /// Whether one has raised an exception. Any thread may ask, without the GIL.
    bool poll() {
        // Taking the GIL can cost 5 ms while another thread runs.
        constexpr auto interval = std::chrono::milliseconds(100);
        if (!raised_ && std::this_thread::get_id() == caller_ && Clock::now() - last_ >= interval) {
            const nanobind::gil_scoped_acquire held;
            raised_ = PyErr_CheckSignals() != 0;
            last_ = Clock::now();
        }
        return raised_;
    }

    bool raised() const { return raised_; }

private:
    using Clock = std::chrono::steady_clock;

    const std::thread::id caller_ = std::this_thread::get_id();
    Clock::time_point last_ = Clock::now();
    std::atomic<bool> raised_ = false;
};

/// Calls `work(interrupts)` without the GIL. If it fails after a handler has raised, that exception is the one thrown.
template <class Work>
void without_gil(Work work) {
    Interrupts interrupts;
    try {
        const nanobind::gil_scoped_release released;
        work(interrupts);
    } catch (const Error&) {
        if (!interrupts.raised()) throw;
    }
    if (interrupts.raised()) throw nanobind::python_error();
}

}  // namespace tenon::python
