#include <algorithm>
#include <map>
#include <new>

#include "cli/command.h"
#include "cli/terminal.h"
#include "models/library.h"

namespace tenon::cli {
namespace {

std::map<std::string_view, const Registration*>& commands() {
    static std::map<std::string_view, const Registration*> by_name;
    return by_name;
}

std::string overview() {
    std::string text = "Tenon runs language models, and programs written for ggml.\n\n";
    text += "Usage: tenon COMMAND [OPTIONS]\n       tenon --version\n\nCommands:\n";
    std::string examples;
    for (const auto& [name, command] : commands()) {
        text += tenon::format("  {:<12}{}\n", name, command->summary);
        examples += tenon::format("{}\n", command->examples.substr(0, command->examples.find('\n')));
    }
    return text + "\nExamples:\n" + examples + "\nFor a command's options: tenon COMMAND --help\n";
}

void dispatch(std::vector<std::string> words) {
    if (!words.empty() && words[0] == "help") {
        words.erase(words.begin());
        words.emplace_back("--help");
    }
    if (words.empty()) return print(overview());
    if (words[0] == "--help" || words[0] == "-h" || words[0] == "--version") {
        if (words.size() > 1) throw UsageError(tenon::format("{} takes no '{}'; see tenon --help", words[0], words[1]));
        return print(words[0] == "--version" ? "tenon " TENON_VERSION "\n" : overview());
    }

    const auto found = commands().find(words[0]);
    if (found == commands().end()) throw UsageError(tenon::format("no command '{}'; see tenon --help", words[0]));
    const Registration& entry = *found->second;
    const std::string program = "tenon " + words[0];

    const std::unique_ptr<Command> command = entry.create();
    Options options(program, std::string(entry.summary), std::string(entry.examples));
    command->declare(options);
    try {
        if (!options.parse({words.begin() + 1, words.end()})) return;
        take_role(command->job_role());
        command->run();
    } catch (const UsageError& error) {
        throw UsageError(tenon::format("{}; see {} --help", error.what(), program));
    }
}

/// Messages quote names from files, which may hold line breaks.
int report(std::string message, int status) {
    exit_if_interrupted();
    std::ranges::replace(message, '\n', ' ');
    note("tenon: " + message);
    return status;
}

}  // namespace

Registration::Registration(std::string_view command_name, std::string_view one_line, std::string_view example_lines,
                           Factory factory)
    : name(command_name), summary(one_line), examples(example_lines), create(factory) {
    commands()[name] = this;
}

}  // namespace tenon::cli

int main(int argc, char** argv) {
    using namespace tenon::cli;
    hold_standard_streams();
    report_truncated_files();
    tenon::models::throw_library_errors();
    try {
        dispatch({argv + 1, argv + argc});
    } catch (const UsageError& error) {
        return report(error.what(), 2);
    } catch (const std::bad_alloc&) {
        return report("out of memory", 1);
    } catch (const std::exception& error) {
        return report(error.what(), 1);
    }
    exit_if_interrupted();
    return 0;
}
