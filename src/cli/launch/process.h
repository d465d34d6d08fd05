#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Starting other programs. A command is a program, which is looked up in PATH, and its arguments.
namespace tenon::cli {

using Words = std::vector<std::string>;

std::optional<std::string> find_in_path(const std::string& program);

/// Replaces this process with the command, on Tenon, so that signals and the exit status need no passing on.
[[noreturn]] void become_on_tenon(const Words& command);

struct Child {
    Words command;
    bool on_tenon = false;
    /// NAME=VALUE, in addition to this process's variables.
    Words variables = {};
    /// `shared` is this process's own. `aside` has no input, and all its output goes to stderr.
    enum class Streams { shared, aside } streams = Streams::aside;
    /// Takes each line that would go to stderr.
    std::function<void(std::string_view)> on_line = nullptr;
};

/// Returns the exit status, or 128 plus a signal. If this process is interrupted, it ends the child and throws.
int run_child(const Child& child);

/// The word as a shell needs it typed.
std::string shell_word(const std::string& word);

}  // namespace tenon::cli
