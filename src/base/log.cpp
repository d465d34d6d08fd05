#include "base/log.h"

#include <cstdio>
#include <mutex>

#include "base/quoted.h"

namespace tenon {
namespace {

struct LogState {
    std::mutex mutex;
    LogSink sink;
};

// Never destroyed, because clients log from their own static destructors.
LogState& state() {
    static auto* const instance = new LogState;
    return *instance;
}

}  // namespace

void set_log_sink(LogSink sink) {
    const std::lock_guard lock(state().mutex);
    state().sink = std::move(sink);
}

void log_line(LogLevel level, std::string line) {
    line = escape_controls(line) + '\n';
    std::unique_lock lock(state().mutex);
    const LogSink sink = state().sink;
    lock.unlock();
    if (sink) {
        sink(level, line);
    } else if (level != LogLevel::debug) {
        std::fputs(line.c_str(), stderr);
    }
}

}  // namespace tenon
