#include "models/library.h"

#include <tenon.h>

#include <cstdio>

#include "base/error.h"

namespace tenon::models {

void throw_library_errors() {
    tenon_set_error_handler([](const char* message, void*) { throw Error(message); }, nullptr);
    const auto show_warnings = [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_WARN) std::fputs(text, stderr);
    };
    ggml_log_set(show_warnings, nullptr);
}

void fail_in_library(const std::string& what) {
    fail("{}{}{}", what, what.empty() ? "" : ": ", tenon_last_error());
}

}  // namespace tenon::models
