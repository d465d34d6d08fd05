#pragma once

#include <ggml-backend.h>

#include <string>

namespace tenon::models {

/// Makes the ggml library throw Error where it would abort, and stops it logging errors, since this layer throws
/// each of them. It affects the whole process, so it is for programs to call, once.
void throw_library_errors();

/// Throws the library's last error, after a function has reported failure.
[[noreturn]] void fail_in_library(const std::string& what = "");

/// Passes on what a library function returned, unless that is null or false.
template <class Result>
Result checked(Result result, const char* what = "") {
    if (!result) fail_in_library(what);
    return result;
}

/// One of the functions that a device's back end offers by name, or null.
template <class Function>
Function device_function(ggml_backend_dev_t device, const char* name) {
    ggml_backend_reg_t family = ggml_backend_dev_backend_reg(device);
    return family == nullptr ? nullptr : reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(family, name));
}

}  // namespace tenon::models
