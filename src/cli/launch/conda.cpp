#include "cli/launch/conda.h"

#include <cstdlib>

#include "base/atomic_file.h"
#include "base/folders.h"
#include "cli/launch/process.h"
#include "cli/terminal.h"
#include "models/hub/download.h"

namespace tenon::cli {
namespace {

constexpr const char* rattler_script =
#include "conda_environment.inc"
    ;
constexpr const char* rattler_requirement = "py-rattler==0.30.0";

/// The work is done in a folder of its own, which keeps an interrupted installer's downloads for the next.
class Installation {
public:
    Installation(const Package& package, std::string prefix) : package_(package), prefix_(std::move(prefix)) {}

    void run() const {
        remove(staged_);
        try {
            install();
            fs::rename(staged_, prefix_);
        } catch (...) {
            remove(staged_);
            throw;
        }
        remove(work_);
    }

private:
    static void remove(const std::string& folder) {
        std::error_code ignored;
        fs::remove_all(folder, ignored);
    }

    void step(const char* installer, Words command, Words variables = {}) const {
        require(run_child({.command = std::move(command), .variables = std::move(variables)}) == 0,
                "{} failed, so {} is not installed. Try again, or put a build of your own on the PATH", installer,
                package_.name);
    }

    void install() const {
        const std::string spec = tenon::format("{} =={} {}", package_.name, package_.version, package_.build);
        // The wheel's command names its Python, which has rattler.
        const char* const python = std::getenv("TENON_PYTHON");
        if (python == nullptr && find_in_path("micromamba")) {
            Words command{"micromamba",        "create", "--yes", "--root-prefix", work_, "--prefix", staged_,
                          "--relocate-prefix", prefix_};
            command.insert(command.end(), {"--override-channels", "--channel", "conda-forge", spec});
            if (isatty(STDERR_FILENO) == 0) command.emplace(command.begin() + 2, "--quiet");
            return step("micromamba", command);
        }
        // As a file, since with -c Python would import from the working folder.
        const std::string script = work_ + "/conda_environment.py";
        AtomicFile file(script);
        file.write(rattler_script);
        file.commit();
        step("rattler", {python != nullptr ? python : python_with_rattler(), script, staged_, prefix_, spec},
             {"RATTLER_CACHE_DIR=" + work_ + "/rattler"});
    }

    std::string python_with_rattler() const {
        require(find_in_path("python3").has_value(),
                "installing {} needs micromamba or python3 on the PATH. Install either, or {} itself", package_.name,
                package_.name);
        const std::string environment = work_ + "/python";
        step("python3's venv", {"python3", "-I", "-m", "venv", "--clear", environment});
        step("pip", {environment + "/bin/python", "-I", "-m", "pip", "install", "--quiet", rattler_requirement});
        return environment + "/bin/python";
    }

    const Package& package_;
    const std::string prefix_;
    const std::string work_ = prefix_ + ".incomplete";
    const std::string staged_ = work_ + "/prefix";
};

}  // namespace

std::string installed_prefix(const Package& package) {
    const std::string name = tenon::format("{}-{}", package.name, package.version);
    std::string prefix = fs::absolute(models::HubEnvironment().programs_folder() + "/" + name);
    if (is_folder(prefix)) return prefix;
    const Descriptor lock = models::lock_file(prefix + ".lock", name, interrupted);
    if (is_folder(prefix)) return prefix;
    note(tenon::format("Installing {} {} from conda-forge into {}. This is done once.", package.name, package.version,
                       prefix));
    create_folders(prefix + ".incomplete");
    Installation(package, prefix).run();
    return prefix;
}

}  // namespace tenon::cli
