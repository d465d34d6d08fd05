// A text file in any encoding, read as a table of allocations and drawn.

#include <nlohmann/json.hpp>

#include "fuzz/harness.h"
#include "memmap/outputs.h"
#include "models/hub/text_file.h"

namespace tenon::fuzz {

void attempt(std::string_view input) {
    const std::string path = put_file("allocs.csv", input);
    expect(models::read_text_file(path, models::LineEnds::to_newline).find('\r') == std::string::npos,
           "every line ends in a newline");

    memmap::Plan plan = memmap::read_plan(models::read_text_file(path), "allocs.csv");
    memmap::analyse(plan);
    for (const memmap::Buffer& buffer : plan.buffers) {
        expect(buffer.usage.peak.bytes <= buffer.usage.extent, "no more is alive than there is");
    }
    const memmap::Run run{{}, {plan}, {}};
    expect(memmap::as_summary(run).find('\x1B') == std::string::npos, "no escape reaches the terminal");
    expect(memmap::as_svg(run).find("<script") == std::string::npos, "no name becomes an element");

    const std::string page = memmap::as_html(run);
    const std::string_view data = std::string_view(page).substr(page.find(R"({"palette":)"));
    expect(nlohmann::json::accept(data.substr(0, data.find('<'))), "the page's data is JSON up to its closing tag");
}

}  // namespace tenon::fuzz
