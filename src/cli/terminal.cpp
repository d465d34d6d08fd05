#include "cli/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/quoted.h"

namespace tenon::cli {
namespace {

std::atomic<int> caught_signal = 0;
bool is_catching = false;

double mebibytes(uint64_t bytes) {
    return static_cast<double>(bytes) / (1 << 20);
}

void write_output(std::string_view text) {
    if (text.empty()) return;
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        fail("cannot write the output: {}", std::strerror(errno));
    }
}

/// The fault comes from our own reading of a mapping, never from inside the allocator, so this may allocate.
void exit_for_truncated_file(int /*signal*/, siginfo_t* fault, void* /*context*/) {
    static std::atomic_flag reporting;
    while (reporting.test_and_set()) pause();
    const auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
    std::ifstream mappings("/proc/self/maps");
    for (std::string line; std::getline(mappings, line);) {
        size_t dash = 0;
        const uintptr_t begin = std::stoull(line, &dash, 16);
        const uintptr_t end = std::stoull(line.substr(dash + 1), nullptr, 16);
        if (address < begin || address >= end || line.find('/') == std::string::npos) continue;
        note(tenon::format("tenon: {} changed while it was read: it became shorter, or its disk failed",
                           line.substr(line.find('/'))));
        _exit(1);
    }
    std::signal(SIGBUS, SIG_DFL);
    std::raise(SIGBUS);
}

}  // namespace

void report_truncated_files() {
    struct sigaction action {};
    action.sa_sigaction = exit_for_truncated_file;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, nullptr);
}

void hold_standard_streams() {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        // `open` takes the lowest free number. The wrong direction makes every use fail, as on a closed stream.
        if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_CLOEXEC | (stream == STDIN_FILENO ? O_WRONLY : O_RDONLY));
    }
}

void catch_interrupts() {
    struct sigaction action {};
    action.sa_handler = [](int number) { caught_signal = number; };
    // No SA_RESTART, so that a blocked read or write returns.
    action.sa_flags = SA_RESETHAND;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
    // Under `ulimit -f`, a write then fails as on a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    is_catching = true;
}

void release_interrupts() {
    if (!is_catching) return;
    for (const int number : {SIGINT, SIGTERM, SIGXFSZ}) std::signal(number, SIG_DFL);
    exit_if_interrupted();
}

bool interrupted() {
    return caught_signal.load(std::memory_order_relaxed) != 0;
}

void exit_if_interrupted() {
    if (interrupted()) std::raise(caught_signal);
}

void print(std::string_view text) {
    write_output(escape_controls(text));
}

void print_generated(std::string_view text) {
    static const bool terminal = isatty(STDOUT_FILENO) != 0;
    terminal ? print(text) : write_output(text);
}

void note(std::string_view line) {
    std::fprintf(stderr, "%s\n", escape_controls(line).c_str());
}

ProgressLine::~ProgressLine() {
    end_line();
}

void ProgressLine::update(std::string_view task, uint64_t done, uint64_t total) {
    static const bool terminal = isatty(STDERR_FILENO) != 0;
    if (task != task_) {
        end_line();
        task_ = task;
        drawn_ = {};
        if (!terminal) note(total == 0 ? task_ : tenon::format("{} ({:.1f} MiB)", task, mebibytes(total)));
    }
    const auto now = std::chrono::steady_clock::now();
    const bool finished = total != 0 && done >= total;
    if (!terminal || (finished ? !line_open_ : now - drawn_ < std::chrono::milliseconds(100))) return;

    std::string amount = tenon::format("{:.1f} MiB", mebibytes(done));
    if (total != 0) {
        constexpr uint64_t width = 20;
        amount =
            tenon::format("[{:<{}}] {:.1f} of {:.1f} MiB, {}%", std::string(std::min(done, total) * width / total, '='),
                          width, mebibytes(done), mebibytes(total), done * 100 / total);
    }
    // With wrapping off, since a line that wrapped could not be drawn over.
    std::fprintf(stderr, "\r\033[?7l%s: %s\033[K\033[?7h", escape_controls(task).c_str(), amount.c_str());
    drawn_ = now;
    line_open_ = true;
    if (finished) end_line();
}

void ProgressLine::end_line() {
    if (line_open_) std::fputc('\n', stderr);
    line_open_ = false;
}

}  // namespace tenon::cli
