#pragma once

#include <memory>
#include <string_view>

#include "cli/launch/job.h"
#include "cli/options.h"

namespace tenon::cli {

/// A subcommand. To add one, put a file in this folder that derives from Command and ends with
///
///     const Registration registration("name", "What it does", "  tenon name -m model.gguf\n", make<Name>);
class Command {
public:
    virtual ~Command() = default;

    /// Binds options to members.
    virtual void declare(Options& options) = 0;

    /// Writes results to stdout and everything else to stderr. To fail, throw: the message becomes one line.
    virtual void run() = 0;

    virtual JobRole job_role() const { return JobRole::none; }
};

template <class Derived>
std::unique_ptr<Command> make() {
    return std::make_unique<Derived>();
}

struct Registration {
    using Factory = std::unique_ptr<Command> (*)();

    Registration(std::string_view command_name, std::string_view one_line, std::string_view example_lines,
                 Factory factory);

    std::string_view name;
    std::string_view summary;
    std::string_view examples;
    Factory create;
};

}  // namespace tenon::cli
