#include "console.h"

#include <tenon.h>

#include <atomic>
#include <chrono>
#include <cpp11/protect.hpp>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"

namespace tenon::r {
namespace {

constexpr auto poll_interval = std::chrono::milliseconds(20);

std::thread::id r_thread;
std::atomic<SEXP> held_unwind = nullptr;

std::mutex log_mutex;
Log pending_log;

void record(ggml_log_level level, const char* text, void* /*user_data*/) {
    const std::lock_guard lock(log_mutex);
    if (level == GGML_LOG_LEVEL_ERROR) pending_log.errors += text;
    if (level == GGML_LOG_LEVEL_WARN) pending_log.warnings += text;
    if (level == GGML_LOG_LEVEL_INFO || level == GGML_LOG_LEVEL_CONT) pending_log.output += text;
}

bool may_enter_r() {
    return std::this_thread::get_id() == r_thread && held_unwind == nullptr;
}

/// R leaves by longjmp, which must not cross the library. The jump is held until the library has returned.
template <class Action>
void enter_r(Action action) {
    if (!may_enter_r()) return;
    try {
        cpp11::unwind_protect(action);
    } catch (const cpp11::unwind_exception& jump) {
        held_unwind = jump.token;
    }
}

}  // namespace

void capture_library() {
    r_thread = std::this_thread::get_id();
    tenon_set_error_handler([](const char* message, void*) { throw Error(message); }, nullptr);
    ggml_log_set(record, nullptr);
}

Log take_log() {
    const std::lock_guard lock(log_mutex);
    return std::exchange(pending_log, {});
}

bool interrupted() {
    static std::chrono::steady_clock::time_point next_poll;
    if (const auto now = std::chrono::steady_clock::now(); may_enter_r() && now >= next_poll) {
        next_poll = now + poll_interval;
        enter_r([] { R_CheckUserInterrupt(); });
    }
    return held_unwind != nullptr;
}

void stop_if_interrupted() {
    require(!interrupted(), "interrupted");
}

void print_now(std::string_view text) {
    enter_r([&] { Rprintf("%.*s", static_cast<int>(text.size()), text.data()); });
}

void tell_now(std::string_view text) {
    enter_r([&] { REprintf("%.*s", static_cast<int>(text.size()), text.data()); });
}

void resume_unwinding() {
    if (SEXP token = held_unwind.exchange(nullptr)) throw cpp11::unwind_exception(token);
}

}  // namespace tenon::r
