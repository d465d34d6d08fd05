#include "base/trace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/log.h"

namespace tenon {
namespace {

constexpr std::string_view opening = "[{\"ph\":\"M\",\"name\":\"tenon\"}";
constexpr std::string_view closing = "\n]\n";

bool is_trace(const char* path) {
    // Reading a pipe or a terminal would wait, or take what is meant for another.
    struct stat status {};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return true;
    const Descriptor file(open(path, O_RDONLY | O_CLOEXEC));
    std::string start(opening.size(), '\0');
    return read(file.get(), start.data(), start.size()) == std::ssize(start) && start == opening;
}

/// Puts `text` before the closing bracket. If the disk fills, the file is left as it was.
void append(const char* path, const std::string& text) {
    const Descriptor file(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!file || flock(file.get(), LOCK_EX) != 0) fail_on_file("write the trace", path);
    require(is_trace(path), "{} exists and is not a trace; choose another name", path);
    const off_t size = std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0);
    const off_t start = std::max<off_t>(size - std::ssize(closing), 0);
    try {
        lseek(file.get(), start, SEEK_SET);
        write_all(file.get(), std::string(size > 0 ? "" : opening) + text + std::string(closing), path);
    } catch (const Error&) {
        if (ftruncate(file.get(), size) == 0 && size > 0 && lseek(file.get(), start, SEEK_SET) == start) {
            write_all(file.get(), closing, path);
        }
        throw;
    }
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
    try {
        append(path, text);
    } catch (const Error& error) {
        if (!broken.exchange(true)) log(LogLevel::warning, "warning: the trace stops here: {}", error.what());
    }
}

void start_trace(const std::string& path) {
    require(is_trace(path.c_str()), "{} exists and is not a trace; choose another name", path);
    if (!Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666))) fail_on_file("write", path);
    append(path.c_str(), "");
    // A client may change its folder.
    const std::unique_ptr<char, decltype(&std::free)> absolute(realpath(path.c_str(), nullptr), std::free);
    setenv(trace_variable, absolute ? absolute.get() : path.c_str(), 1);
}

}  // namespace tenon
