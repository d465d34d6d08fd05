#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::cli {

/// Keeps files that are opened later from becoming stdin, stdout or stderr, if the process began without those.
void hold_standard_streams();

/// From now on, reading a mapped file past its new end stops the process with a message that names the file.
void report_truncated_files();

/// From now on Ctrl-C and SIGTERM only make `interrupted` true, so that work can stop and tidy up. A second one
/// ends the process at once.
void catch_interrupts();

bool interrupted();

/// Undoes `catch_interrupts`, for a program that is about to take this process over. Dies of a signal that
/// was caught.
void release_interrupts();

/// If a signal was caught, dies of it, which is how a calling shell learns to stop its own loop.
void exit_if_interrupted();

/// Writes to stdout and flushes. Throws if that fails; a reader that has gone ends the process quietly, by SIGPIPE.
/// Control characters are escaped, since names come from files.
void print(std::string_view text);

/// The same for a model's text, which is escaped only on a terminal: a pipe or a file gets the very bytes.
void print_generated(std::string_view text);

/// Writes a line to stderr, with control characters escaped.
void note(std::string_view line);

/// Progress through some bytes, on stderr: redrawn in place on a terminal, and otherwise one line for each task.
class ProgressLine {
public:
    ~ProgressLine();

    /// `total` is 0 when unknown.
    void update(std::string_view task, uint64_t done, uint64_t total);

private:
    void end_line();

    std::string task_;
    std::chrono::steady_clock::time_point drawn_;
    bool line_open_ = false;
};

}  // namespace tenon::cli
