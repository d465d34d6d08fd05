#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "memmap/plan.h"

namespace tenon::memmap {

/// A line of the table of where a process's memory went.
struct Share {
    std::string device;
    std::string holds;
    /// Nothing for what is in no buffer.
    std::optional<uint64_t> reserved;
    uint64_t resident = 0;
    bool is_total = false;
};

struct Process {
    std::string title;
    std::vector<Share> shares;
};

/// What a map shows: some plans and, for a whole folder, the processes that made them.
struct Run {
    std::vector<Process> processes;
    /// Those that ran come first: the largest, and then the others by how often.
    std::vector<Plan> plans;
    std::vector<std::string> remarks;

    /// For an output that offers no choice.
    std::span<const Plan> main_plans() const {
        return std::span(plans).first(processes.empty() ? plans.size() : std::min<size_t>(plans.size(), 1));
    }
};

/// Gives a file's text in UTF-8.
using ReadText = std::function<std::string(const std::string& path)>;

/// Reads and analyses CSV files, or one folder that --map has filled. The path "-" is stdin.
Run read_run(const std::vector<std::string>& paths, const ReadText& read_text);

}  // namespace tenon::memmap
