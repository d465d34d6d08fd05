#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "cli/command.h"
#include "cli/recording.h"
#include "exec/environment.h"
#include "exec/inspect.h"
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

class Exec final : public Command {
public:
    void declare(Options& options) override {
        recording_.declare(options);
        options.choice("--gpu", gpu_, {"own", "tenon"},
                       "Whose GPU back ends to use (default: the program's own, if it has any)");
        options.rest("PROGRAM [ARGS...]", words_);
    }

    /// Becomes the program, so that signals and the exit status need no passing on.
    void run() override {
        if (words_.empty()) throw UsageError("name a program to run");
        const std::string module = module_path();
        if (exec::report_fully_static_client(words_[0].c_str(), true)) std::exit(exec::refused_status);

        recording_.start();
        if (!gpu_.empty()) setenv("TENON_GPU", gpu_.c_str(), 1);

        std::vector<char*> arguments;
        arguments.reserve(words_.size() + 1);
        for (std::string& word : words_) arguments.push_back(word.data());
        arguments.push_back(nullptr);
        exec::with_module_in(environ, module, [&](exec::Words environment) {
            return execvpe(arguments[0], arguments.data(), environment);
        });

        const int error = errno;
        exec::report("cannot run %s: %s", arguments[0], std::strerror(error));
        constexpr int not_found_status = 127;
        std::exit(error == ENOENT ? not_found_status : exec::refused_status);
    }

private:
    Recording recording_;
    std::string gpu_;
    std::vector<std::string> words_;
};

const Registration registration("exec", "Run a program built for ggml, or a script that starts one, on Tenon",
                                "  tenon exec -- llama-server -m model.gguf\n"
                                "  tenon exec -- whisper-cli -m ggml-tiny.bin -f speech.wav\n",
                                make<Exec>);

}  // namespace
}  // namespace tenon::cli
