#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/atomic_file.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "memmap/outputs.h"
#include "models/hub/text_file.h"

namespace tenon::cli {
namespace {

using Writer = std::string (*)(std::span<const memmap::Plan>);

Writer writer_for(const std::string& path) {
    std::string ending = std::filesystem::path(path).extension();
    std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
    if (ending == ".html" || ending == ".htm") return memmap::as_html;
    if (ending == ".svg") return memmap::as_svg;
    throw UsageError(tenon::format("-o takes a name that ends in .html or .svg, not '{}'", path));
}

class Map : public Command {
public:
    void declare(Options& options) override {
        options.texts("FILE", inputs_, "Allocations as CSV, from --map or ggml_gallocr_export_allocs; - is stdin");
        options.text("-o,--output", "FILE", output_, "The .html page or .svg picture to write (default: a summary)");
    }

    void run() override {
        if (!output_) return print(memmap::as_summary(read_plans()));

        const Writer writer = writer_for(*output_);
        for (const std::string& input : inputs_) {
            std::error_code absent;
            require(!std::filesystem::equivalent(*output_, input == "-" ? "/dev/stdin" : input, absent),
                    "writing {} would overwrite the input {}; choose another name", *output_, input);
        }
        const std::vector<memmap::Plan> plans = read_plans();
        const std::string text = writer(plans);
        catch_interrupts();
        AtomicFile file(*output_);
        file.write(text);
        file.commit();
        for (const memmap::Plan& plan : plans) {
            for (const std::string& warning : plan.warnings) note(tenon::format("{}: {}", plan.name, warning));
        }
    }

private:
    std::vector<memmap::Plan> read_plans() const {
        std::vector<memmap::Plan> plans;
        for (const std::string& path : inputs_) {
            plans.push_back(memmap::read_plan(models::read_text_file(path), path == "-" ? "stdin" : path));
            memmap::analyse(plans.back());
        }
        return plans;
    }

    std::vector<std::string> inputs_;
    std::optional<std::string> output_;
};

const Registration registration("map", "Show where a graph's memory goes",
                                "  tenon map maps/allocs0.csv -o map.html\n"
                                "  tenon map maps/allocs0.csv\n"
                                "  tenon map before/allocs0.csv after/allocs0.csv -o both.html\n",
                                make<Map>);

}  // namespace
}  // namespace tenon::cli
