#pragma once

#include <cstdint>
#include <span>
#include <string>

// Timings in the Trace Event format, which Perfetto opens.
namespace tenon {

/// Names the file that events are added to. Without it nothing is timed.
inline constexpr const char* trace_variable = "TENON_TRACE";

bool tracing();

struct TraceLabel {
    /// Both go into JSON strings as they are, so they must need no escaping.
    std::string name;
    std::string detail;
};

struct TraceEvent {
    const TraceLabel* label;
    int64_t begin_ns;
    int64_t end_ns;
};

int64_t trace_clock_ns();

/// Adds one thread's events. The file is valid after each call, and several processes may share it.
void write_trace(int thread, std::span<const TraceEvent> events);

/// Empties the file, and has this process and those that it starts trace into it. To be called before any graph runs.
void start_trace(const std::string& path);

}  // namespace tenon
