#include "cli/prompt_file.h"

#include <algorithm>

#include "base/log.h"
#include "models/hub/text_file.h"
#include "models/tokenizer/unicode.h"

namespace tenon::cli {

std::string read_prompt_file(const std::string& path) {
    std::string text = models::read_text_file(path);
    const std::string name = path == "-" ? "stdin" : path;
    if (text.starts_with("{\\rtf")) {
        log(LogLevel::warning, "warning: {} is rich text (RTF), and is taken with its markup. Save it as plain text.",
            name);
    }
    // Which of the old encodings a text has cannot be told from its bytes.
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view before(text.data(), text.size() - rest.size());
        if (models::take_utf8_run(rest).valid) continue;
        log(LogLevel::warning, "warning: line {} of {} is not UTF-8, and is taken byte by byte. Save it as UTF-8.",
            std::ranges::count(before, '\n') + 1, name);
        break;
    }
    return text;
}

}  // namespace tenon::cli
