#include "cli/launch/input_relay.h"

#include <poll.h>
#include <sys/ioctl.h>

#include <chrono>
#include <fstream>
#include <string>
#include <utility>

#include "base/folders.h"
#include "base/format.h"
#include "cli/launch/pipe.h"

namespace tenon::cli {
namespace {

bool every_thread_sleeps(pid_t process) {
    std::error_code error;
    for (fs::directory_iterator thread(tenon::format("/proc/{}/task", process), error), end; !error && thread != end;
         thread.increment(error)) {
        std::string status;
        std::getline(std::ifstream(thread->path() / "stat"), status);
        // The state follows the thread's name, which is in brackets and may hold more of them.
        const size_t name_end = status.rfind(')');
        if (name_end != std::string::npos && !status.substr(name_end).starts_with(") S")) return false;
    }
    return true;
}

/// Lives in a process of its own, which ends when the pipe's reader has gone, rather than hold on to the input.
class Relay {
public:
    Relay(int pipe, pid_t reader) : pipe_(pipe), reader_(reader) {}

    [[noreturn]] void run(std::string_view last_lines) {
        std::array<char, 4096> block{};
        for (;;) {
            wait(STDIN_FILENO, -1);
            const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
            if (count <= 0) break;
            send({block.data(), static_cast<size_t>(count)});
        }
        send(last_lines);
        _exit(0);
    }

private:
    void wait(int input, int milliseconds) const {
        std::array<pollfd, 2> watched{{{input, POLLIN, 0}, {pipe_, 0, 0}}};
        if (poll(watched.data(), watched.size(), milliseconds) < 0 || watched[1].revents != 0) _exit(0);
    }

    void pause() const { wait(-1, 5); }

    void put(std::string_view text) const {
        if (write(pipe_, text.data(), text.size()) < 0) _exit(0);
    }

    void send(std::string_view text) {
        if (std::exchange(first_, false)) {
            // One byte is no command yet, and its going shows that the reader is at its prompt.
            put(text.substr(0, 1));
            text.remove_prefix(1);
            for (int unread = 0; ioctl(pipe_, FIONREAD, &unread) == 0 && unread > 0;) pause();
            // A library may keep a thread that never sleeps.
            const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
            while (!every_thread_sleeps(reader_) && std::chrono::steady_clock::now() < deadline) pause();
        }
        put(text);
    }

    int pipe_;
    pid_t reader_;
    bool first_ = true;
};

}  // namespace

void relay_input_and_end_with(std::string_view last_line) {
    const std::string last_lines = tenon::format("\n{}\n", last_line);
    const Pipe input;
    const pid_t reader = getpid();
    if (checked_fork() == 0) {
        for (const int unused : {input.reader.get(), STDOUT_FILENO, STDERR_FILENO}) close(unused);
        Relay(input.writer.get(), reader).run(last_lines);
    }
    dup2(input.reader.get(), STDIN_FILENO);
}

}  // namespace tenon::cli
