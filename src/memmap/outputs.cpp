#include "memmap/outputs.h"

#include <cctype>
#include <filesystem>

namespace tenon::memmap {

Writer writer_for(const std::string& path) {
    std::string ending = std::filesystem::path(path).extension();
    std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
    if (ending == ".html" || ending == ".htm") return as_html;
    return ending == ".svg" ? as_svg : nullptr;
}

}  // namespace tenon::memmap
