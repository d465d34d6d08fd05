#pragma once

#include <initializer_list>

#include "cli/launch/process.h"

namespace tenon::cli {

/// The words that go on to another program, and what is added where the user has not chosen.
class PassedFlags {
public:
    /// A flag's spellings. One in capitals is the variable that the program also takes it from.
    using Names = std::initializer_list<const char*>;

    explicit PassedFlags(Words given) : given_(std::move(given)) {}

    /// The word after the flag's last use, which is empty at the end of the line.
    std::optional<std::string> value(Names names) const;
    bool has(Names names) const { return value(names).has_value(); }

    /// Adds the flag under its first name, with these values, unless the user has given it.
    void add_default(Names names, const Words& values = {});

    Words command(const std::string& program) const;

private:
    Words given_;
    Words added_;
};

}  // namespace tenon::cli
