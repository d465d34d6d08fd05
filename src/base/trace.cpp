#include "base/trace.h"

#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/log.h"

namespace tenon {
namespace {

constexpr std::string_view opening = "[{\"ph\":\"M\",\"name\":\"tenon\"}";
constexpr std::string_view closing = "\n]\n";

struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

bool is_trace(const char* path) {
    const File file(std::fopen(path, "re"));
    std::string start(opening.size(), '\0');
    start.resize(file ? std::fread(start.data(), 1, start.size(), file.get()) : 0);
    return start.empty() || start == opening;
}

/// Puts `text` before the closing bracket.
bool append(const char* path, const std::string& text) {
    if (!is_trace(path)) {
        errno = EEXIST;
        return false;
    }
    const File file(std::fopen(path, "ae"));
    if (!file || flock(fileno(file.get()), LOCK_EX) != 0) return false;
    const off_t size = lseek(fileno(file.get()), 0, SEEK_END);
    if (size > 0 && ftruncate(fileno(file.get()), size - std::ssize(closing)) != 0) return false;
    const std::string whole = std::string(size > 0 ? "" : opening) + text + std::string(closing);
    return std::fwrite(whole.data(), 1, whole.size(), file.get()) == whole.size() && std::fflush(file.get()) == 0;
}

}  // namespace

bool tracing() {
    const char* path = std::getenv(trace_variable);
    return path != nullptr && *path != '\0';
}

int64_t trace_clock_ns() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void write_trace(int thread, std::span<const TraceEvent> events) {
    static std::atomic<bool> broken = false;
    const char* path = std::getenv(trace_variable);
    if (events.empty() || path == nullptr || broken) return;
    const pid_t process = getpid();
    std::string text;
    for (const TraceEvent& event : events) {
        text +=
            format(",\n{{\"ph\":\"X\",\"pid\":{},\"tid\":{},\"ts\":{:.3f},\"dur\":{:.3f},", process, thread + 1,
                   static_cast<double>(event.begin_ns) / 1e3, static_cast<double>(event.end_ns - event.begin_ns) / 1e3);
        text += tenon::format(R"("name":"{}","args":{{"operands":"{}"}}}})", event.label->name, event.label->detail);
    }
    if (!append(path, text) && !broken.exchange(true)) {
        log(LogLevel::warning, "cannot write the trace to {}: {}", path, std::strerror(errno));
    }
}

void start_trace(const std::string& path) {
    require(is_trace(path.c_str()), "{} exists and is not a trace; choose another name", path);
    if (!File(std::fopen(path.c_str(), "we")) || !append(path.c_str(), "")) {
        fail("cannot write {}: {}", path, std::strerror(errno));
    }
    // A client may change its folder.
    const std::unique_ptr<char, decltype(&std::free)> absolute(realpath(path.c_str(), nullptr), std::free);
    setenv(trace_variable, absolute ? absolute.get() : path.c_str(), 1);
}

}  // namespace tenon
