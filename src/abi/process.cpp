// Services that belong to the process: versions, the log and clocks.

#include <chrono>
#include <cstring>
#include <ctime>
#include <mutex>

#include "base/log.h"
#include "ggml.h"
#include "tenon.h"

using namespace tenon;

namespace {

void log_to_stderr(ggml_log_level level, const char* text, void* /*user_data*/) {
    if (level != GGML_LOG_LEVEL_DEBUG) std::fputs(text, stderr);
}

ggml_log_level to_ggml(LogLevel level) {
    switch (level) {
        case LogLevel::debug: return GGML_LOG_LEVEL_DEBUG;
        case LogLevel::info: return GGML_LOG_LEVEL_INFO;
        case LogLevel::warning: return GGML_LOG_LEVEL_WARN;
        case LogLevel::error: break;
    }
    return GGML_LOG_LEVEL_ERROR;
}

// Clients save the callback with ggml_log_get and call it, so the default is a real function too.
std::mutex logger_mutex;
ggml_log_callback logger = log_to_stderr;
void* logger_data = nullptr;

}  // namespace

const char* tenon_version() {
    return TENON_VERSION;
}

const char* ggml_commit() {
    return "tenon-" TENON_VERSION;
}

const char* ggml_status_to_string(ggml_status status) {
    switch (status) {
        case GGML_STATUS_SUCCESS: return "success";
        case GGML_STATUS_ABORTED: return "stopped by the abort callback";
        case GGML_STATUS_FAILED: return "failed";
        case GGML_STATUS_ALLOC_FAILED: return "out of memory";
    }
    return "unknown status";
}

void ggml_log_set(ggml_log_callback log_callback, void* user_data) {
    const std::lock_guard lock(logger_mutex);
    logger = log_callback != nullptr ? log_callback : log_to_stderr;
    logger_data = user_data;
    set_log_sink([callback = logger, user_data](LogLevel level, const std::string& line) {
        callback(to_ggml(level), line.c_str(), user_data);
    });
}

void ggml_log_get(ggml_log_callback* log_callback, void** user_data) {
    const std::lock_guard lock(logger_mutex);
    if (log_callback != nullptr) *log_callback = logger;
    if (user_data != nullptr) *user_data = logger_data;
}

void ggml_time_init() {}

int64_t ggml_time_us() {
    using namespace std::chrono;
    return duration_cast<microseconds>(steady_clock::now().time_since_epoch()).count();
}

int64_t ggml_time_ms() {
    return ggml_time_us() / 1000;
}

int64_t ggml_cycles() {
    return std::clock();
}

int64_t ggml_cycles_per_ms() {
    return CLOCKS_PER_SEC / 1000;
}

FILE* ggml_fopen(const char* fname, const char* mode) {
    return std::fopen(fname, mode);
}

bool ggml_guid_matches(ggml_guid_t guid_a, ggml_guid_t guid_b) {
    return guid_a != nullptr && guid_b != nullptr && std::memcmp(guid_a, guid_b, sizeof(ggml_guid)) == 0;
}
