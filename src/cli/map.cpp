#include <unistd.h>

#include <cstdlib>

#include "base/atomic_file.h"
#include "base/folders.h"
#include "cli/command.h"
#include "cli/launch/process.h"
#include "cli/terminal.h"
#include "memmap/outputs.h"
#include "models/hub/text_file.h"

namespace tenon::cli {
namespace {

/// Only for someone who is at a desktop.
void open_in_browser(const std::string& page) {
    const bool has_desktop = std::getenv("DISPLAY") != nullptr || std::getenv("WAYLAND_DISPLAY") != nullptr;
    if (has_desktop && isatty(STDOUT_FILENO) != 0 && find_in_path("xdg-open"))
        run_child({.command = {"setsid", "--fork", "xdg-open", fs::absolute(page)}});
}

class Map : public Command {
public:
    void declare(Options& options) override {
        options.texts("PATH", inputs_,
                      "The folder of --map; or CSV files from it or from ggml_gallocr_export_allocs, where - is stdin");
        options.text("-o,--output", "FILE", output_,
                     "The .html page or .svg picture to write (default: a summary, and for a folder its map.html)");
    }

    void run() override {
        if (output_ && memmap::writer_for(*output_) == nullptr)
            throw UsageError(tenon::format("-o takes a name that ends in .html or .svg, not '{}'", *output_));
        const memmap::Run run =
            memmap::read_run(inputs_, [](const std::string& path) { return models::read_text_file(path); });
        if (output_) return write(run, *output_);
        print(memmap::as_summary(run));
        if (!is_folder(inputs_[0])) return;
        const std::string page = fs::path(inputs_[0]) / "map.html";
        write(run, page);
        note("The whole run is in " + page);
        open_in_browser(page);
    }

private:
    void write(const memmap::Run& run, const std::string& output) const {
        for (const std::string& input : inputs_) {
            std::error_code absent;
            require(!fs::equivalent(output, input == "-" ? "/dev/stdin" : input, absent),
                    "writing {} would overwrite the input {}; choose another name", output, input);
        }
        const std::string text = memmap::writer_for(output)(run);
        catch_interrupts();
        AtomicFile file(output);
        file.write(text);
        file.commit();
        for (const memmap::Plan& plan : run.plans) {
            for (const std::string& warning : plan.warnings) note(tenon::format("{}: {}", plan.name, warning));
        }
    }

    std::vector<std::string> inputs_;
    std::optional<std::string> output_;
};

const Registration registration("map", "Show where the memory of a run or a graph goes",
                                "  tenon map maps\n"
                                "  tenon map maps/allocs0.csv -o map.svg\n"
                                "  tenon map before/allocs0.csv after/allocs0.csv -o both.html\n",
                                make<Map>);

}  // namespace
}  // namespace tenon::cli
