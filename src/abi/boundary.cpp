#include "abi/boundary.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>

#include "base/escapes.h"
#include "base/log.h"
#include "tenon.h"

namespace tenon::abi {
namespace {

// Of fixed size, so that running out of memory can be recorded too.
using Message = std::array<char, 2048>;
thread_local Message last_error{};

struct Handler {
    tenon_error_handler function = nullptr;
    void* user_data = nullptr;
};
std::mutex handler_mutex;
Handler handler;

std::atomic<ggml_abort_callback_t> abort_callback{nullptr};

void print_without_heap(const char* line) {
    escapes::write(line, [](std::string_view piece) { std::fwrite(piece.data(), 1, piece.size(), stderr); });
    std::fputc('\n', stderr);
}

[[noreturn]] void abort_with(const char* message) {
    std::fflush(stdout);
    if (const ggml_abort_callback_t callback = abort_callback.load()) {
        callback(message);
    } else {
        print_without_heap(message);
    }
    std::abort();
}

}  // namespace

void record_error(const char* message) noexcept {
    // The standard library's own words would tell a user nothing.
    if (std::strcmp(message, std::bad_alloc().what()) == 0) message = "CPU: cannot allocate memory on the heap";
    const size_t length = strnlen(message, last_error.size() - 1);
    std::memmove(last_error.data(), message, length);
    last_error[length] = '\0';
}

void log_recorded_error() noexcept {
    try {
        log_line(LogLevel::error, last_error.data());
    } catch (const std::exception&) {
        print_without_heap(last_error.data());
    }
}

void raise_recorded_error() {
    // No object with a destructor is alive during the call, which may leave by longjmp.
    const Handler current = [] {
        const std::lock_guard lock(handler_mutex);
        return handler;
    }();
    if (current.function == nullptr) abort_with(last_error.data());
    current.function(last_error.data(), current.user_data);
}

}  // namespace tenon::abi

using namespace tenon::abi;

const char* tenon_last_error() {
    return last_error.data();
}

void tenon_set_error_handler(tenon_error_handler function, void* user_data) {
    const std::lock_guard lock(handler_mutex);
    handler = {function, user_data};
}

ggml_abort_callback_t ggml_set_abort_callback(ggml_abort_callback_t callback) {
    return abort_callback.exchange(callback);
}

void ggml_abort(const char* file, int line, const char* fmt, ...) {
    Message message{};
    std::snprintf(message.data(), message.size(), "%s:%d: ", file, line);
    const size_t start = std::strlen(message.data());
    va_list arguments;
    va_start(arguments, fmt);
    std::vsnprintf(message.data() + start, message.size() - start, fmt, arguments);
    va_end(arguments);
    abort_with(message.data());
}
