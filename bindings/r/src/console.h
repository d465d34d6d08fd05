#pragma once

#include <string>
#include <string_view>

// R as the library meets it in the midst of a call: its messages, its printing and its interrupts.
namespace tenon::r {

/// Routes the library's errors to exceptions, and its log to `take_log`.
void capture_library();

struct Log {
    std::string output;
    std::string warnings;
    std::string errors;
};

/// What the library has logged since last asked.
Log take_log();

/// Whether R wants to leave the call, for an interrupt or a time limit. Cheap, and safe on any thread.
bool interrupted();

/// Throws if `interrupted()`.
void stop_if_interrupted();

/// Print at once, on R's output and on its stream of messages. On other threads than R's they do nothing.
void print_now(std::string_view text);
void tell_now(std::string_view text);

/// If R was kept from leaving the call, throws the cpp11::unwind_exception that lets it go on.
void resume_unwinding();

}  // namespace tenon::r
