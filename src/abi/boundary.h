#pragma once

#include <exception>
#include <new>
#include <type_traits>
#include <utility>

#include "base/error.h"
#include "ggml.h"

// Exceptions stop here. Every C function that can fail runs its body under one of these guards.
namespace tenon::abi {

/// Keeps the message for tenon_last_error().
void record_error(const char* message) noexcept;

/// Logs the recorded error.
void log_recorded_error() noexcept;

/// Passes the recorded error to the client's handler. Without one, prints it and aborts, as ggml does.
void raise_recorded_error();

/// For a function that has a way to report failure: logs the error and returns `failure`.
template <class Result, class Body>
Result guard_reporting(Result failure, Body&& body) {
    try {
        return std::forward<Body>(body)();
    } catch (const std::exception& error) {
        record_error(error.what());
    }
    log_recorded_error();
    return failure;
}

/// For a function that has none: calls the error handler and, if that returns, returns NULL or zero.
template <class Body>
std::invoke_result_t<Body> guard(Body&& body) {
    try {
        return std::forward<Body>(body)();
    } catch (const std::exception& error) {
        record_error(error.what());
    }
    // Outside the catch block, so that a handler may leave by longjmp, as R's does.
    raise_recorded_error();
    return std::invoke_result_t<Body>();
}

/// The guard for functions that return a ggml_status.
template <class Body>
ggml_status guard_status(Body&& body) {
    ggml_status failure = GGML_STATUS_FAILED;
    const ggml_status status = guard_reporting(GGML_STATUS_FAILED, [&] {
        try {
            return body();
        } catch (const OutOfMemory&) {
            failure = GGML_STATUS_ALLOC_FAILED;
            throw;
        } catch (const std::bad_alloc&) {
            failure = GGML_STATUS_ALLOC_FAILED;
            throw;
        }
    });
    return status == GGML_STATUS_FAILED ? failure : status;
}

}  // namespace tenon::abi
