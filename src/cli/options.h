#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace tenon::cli {

/// A command line that makes no sense. The exit status is 2.
class UsageError : public Error {
public:
    using Error::Error;
};

/// A subcommand's options. This keeps CLI11, which is slow to compile, in one file.
///
/// `names` is "-m,--model" for an option and "MODEL" for a positional argument. `placeholder` stands for the value
/// in the help. A variable keeps its value when its option is absent.
class Options {
public:
    enum Presence { optional, required };

    Options(const std::string& program, const std::string& summary, const std::string& examples);
    ~Options();

    void text(const char* names, const char* placeholder, std::string& value, const char* help,
              Presence presence = optional);
    /// For an option whose empty value differs from its absence.
    void text(const char* names, const char* placeholder, std::optional<std::string>& value, const char* help);
    /// For a positional argument that takes one word or more.
    void texts(const char* name, std::vector<std::string>& values, const char* help);
    void choice(const char* names, std::string& value, const std::vector<std::string>& choices, const char* help);
    void integer(const char* names, int64_t& value, int64_t least, int64_t most, const char* help);
    void real(const char* names, float& value, float least, float most, const char* help);
    /// A number of bytes, such as 8GiB, 1.5G or 500MB.
    void size(const char* names, std::optional<uint64_t>& value, const char* help);
    void flag(const char* names, bool& value, const char* help);

    /// Takes the first word that is not an option, and all after it, untouched. A "--" before them is dropped.
    void rest(const char* placeholder, std::vector<std::string>& words);

    /// Takes, in order, every word that is not one of these options or its value, and all after a "--".
    /// `placeholder` ends in a bracket.
    void others(const std::string& placeholder, std::vector<std::string>& words);

    /// Returns false after printing the help. Throws UsageError.
    bool parse(std::vector<std::string> words);

private:
    struct Parser;
    std::unique_ptr<Parser> parser_;
};

}  // namespace tenon::cli
