#include "cli/launch/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "cli/launch/pipe.h"
#include "cli/terminal.h"
#include "exec/environment.h"
#include "exec/inspect.h"
#include "models/hub/locate.h"
#include "tenon.h"

namespace tenon::cli {
namespace {

/// libtenon-exec.so, which lies beside the libggml-base that this program runs on.
std::string module_path() {
    Dl_info library{};
    exec::Path real;
    // The version string lies in the library, whereas a function's address may be that of a stub here.
    require(dladdr(tenon_version(), &library) != 0 && realpath(library.dli_fname, real.data()) != nullptr,
            "cannot find Tenon's libraries");
    std::string path = exec::join(exec::folder_of(real.data()), exec::module_name).data();
    require(access(path.c_str(), R_OK) == 0, "{} is missing; build or install Tenon again", path);
    // The loader would pass over such a name, and the client would run on its own ggml.
    require(path.size() < 255 && path.find_first_of(":$") == std::string::npos,
            "the dynamic loader cannot use {}; move Tenon to a path of under 255 bytes with no ':' or '$'", path);
    return path;
}

std::vector<char*> pointers_to(const Words& words) {
    std::vector<char*> pointers;
    pointers.reserve(words.size() + 1);
    for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

/// Without a module, the program runs as it is. Nothing here allocates, so it can follow a fork.
[[noreturn]] void replace_process(exec::Words arguments, exec::Words environment, const std::string& module) {
    const auto start = [&](exec::Words variables) { return execvpe(arguments[0], arguments, variables); };
    if (!module.empty() && exec::report_fully_static_client(arguments[0], true)) _exit(exec::refused_status);
    module.empty() ? start(environment) : exec::with_module_in(environment, module, start);

    const int error = errno;
    exec::report("cannot run %s: %s", arguments[0], std::strerror(error));
    constexpr int not_found_status = 127;
    _exit(error == ENOENT ? not_found_status : exec::refused_status);
}

/// Until the pipe ends, or a signal is caught.
void read_lines(int pipe, const std::function<void(std::string_view)>& take) {
    std::string pending;
    std::array<char, 4096> block{};
    for (ssize_t count = 0; !interrupted() && (count = read(pipe, block.data(), block.size())) > 0;) {
        pending.append(block.data(), count);
        for (size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1))
            take(std::string_view(pending).substr(0, end));
    }
    if (!pending.empty()) take(pending);
}

}  // namespace

std::optional<std::string> find_in_path(const std::string& program) {
    const exec::Path path = exec::find_in_path(program);
    return path[0] != '\0' ? std::optional<std::string>(path.data()) : std::nullopt;
}

void become_on_tenon(const Words& command) {
    const std::string module = module_path();
    release_interrupts();
    replace_process(pointers_to(command).data(), environ, module);
}

int run_child(const Child& child) {
    const std::string module = child.on_tenon ? module_path() : "";
    const std::vector<char*> arguments = pointers_to(child.command);
    Words variables = child.variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
        if (std::ranges::none_of(child.variables, [&](const std::string& set) { return set.starts_with(name); }))
            variables.emplace_back(*entry);
    }
    const std::vector<char*> environment = pointers_to(variables);
    Pipe output;

    const pid_t process = checked_fork();
    if (process == 0) {
        // An installer that outlived a killed parent would write beside the next one.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (child.on_line) dup2(output.writer.get(), STDERR_FILENO);
        if (child.streams == Child::Streams::aside) {
            dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
            dup2(STDERR_FILENO, STDOUT_FILENO);
        }
        replace_process(arguments.data(), environment.data(), module);
    }
    output.writer = Descriptor();
    if (child.on_line) read_lines(output.reader.get(), child.on_line);
    int status = 0;
    do {
        if (interrupted()) kill(process, SIGKILL);
    } while (waitpid(process, &status, 0) < 0 && errno == EINTR);
    if (interrupted()) throw models::Cancelled();
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string shell_word(const std::string& word) {
    const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || std::strchr("_-./:+=@,", c) != nullptr;
    };
    if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
    std::string quoted = "'";
    for (const char character : word) quoted += character == '\'' ? "'\\''" : std::string(1, character);
    return quoted + "'";
}

}  // namespace tenon::cli
