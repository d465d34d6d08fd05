#include "cli/launch/programs.h"

#include <algorithm>

#include "base/folders.h"
#include "cli/launch/conda.h"
#include "cli/launch/process.h"
#include "cli/options.h"
#include "cli/terminal.h"

namespace tenon::cli {
namespace {

struct Suite {
    std::string_view prefix;
    Package package;
    /// A program that stands for the others, and a flag with which it loads its libraries and succeeds.
    const char* witness;
    const char* harmless_flag;
};

// These are the builds that the tests run. llama.cpp's has Vulkan too.
constexpr Suite suites[] = {
    {"llama-", {"llama.cpp", "9222", "cpu*"}, "llama-cli", "--list-devices"},
    {"whisper-", {"whisper.cpp", "1.8.3", "*"}, "whisper-cli", "--help"},
};

struct Trial {
    Program program;
    /// Empty if it ran.
    std::string failure;
};

Trial try_on_tenon(const std::string& path, const Suite& suite) {
    // Other tools have flags of their own.
    const fs::path witness =
        path.ends_with("-server") ? fs::path(path) : fs::path(path).replace_filename(suite.witness);
    Trial trial{{path}, {}};
    std::string last_line;
    const auto read = [&](std::string_view line) {
        // A device is listed as "  Vulkan0: name (8192 MiB, 7000 MiB free)". BLAS has no memory.
        trial.program.sees_gpu |=
            line.starts_with("  ") && line.ends_with(" MiB free)") && !line.ends_with("(0 MiB, 0 MiB free)");
        if (!line.empty()) last_line = line;
    };
    const int status = run_child({.command = {witness, suite.harmless_flag}, .on_tenon = true, .on_line = read});
    if (status != 0) trial.failure = last_line.empty() ? tenon::format("its exit status is {}", status) : last_line;
    return trial;
}

}  // namespace

Program find_program(const std::string& name) {
    const auto* const suite =
        std::ranges::find_if(suites, [&](const Suite& each) { return name.starts_with(each.prefix); });
    if (suite == std::end(suites) || name.find('/') != std::string::npos)
        throw UsageError(tenon::format("'{}' is not the name of one of llama.cpp's or whisper.cpp's programs", name));

    if (const std::optional<std::string> path = find_in_path(name)) {
        const Trial trial = try_on_tenon(*path, *suite);
        if (trial.failure.empty()) return trial.program;
        note(tenon::format("Passing over {}, which does not run on Tenon. {}", *path, trial.failure));
    }
    const fs::path prefix = installed_prefix(suite->package);
    const Trial trial = try_on_tenon(prefix / "bin" / name, *suite);
    require(trial.failure.empty(), "{} does not start. To have it installed anew, run tenon rm {}. {}",
            trial.program.path, prefix.filename().string(), trial.failure);
    return trial.program;
}

}  // namespace tenon::cli
