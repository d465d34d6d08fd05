#pragma once

#include <functional>
#include <string>

#include "base/format.h"

namespace tenon {

enum class LogLevel { debug, info, warning, error };

/// Receives whole lines, each with its newline.
using LogSink = std::function<void(LogLevel, const std::string&)>;

/// An empty sink restores the default, which writes everything but debug lines to stderr.
void set_log_sink(LogSink sink);

void log_line(LogLevel level, std::string line);

template <class... Args>
void log(LogLevel level, Pattern<Args...> pattern, const Args&... args) {
    log_line(level, format(pattern, args...));
}

}  // namespace tenon
