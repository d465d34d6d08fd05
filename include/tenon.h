// What Tenon adds to ggml's API.
#pragma once

#include "ggml-backend.h"
#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Tenon's own version, such as "0.1.0". ggml_version() gives the ggml release whose API it has.
GGML_API const char* tenon_version(void);

/// The message of the latest failure on this thread, or "" if there has been none. Success does not clear it.
/// The text stays as it is until the thread's next failure.
GGML_API const char* tenon_last_error(void);

/// Runs on the thread that failed. It may return, leave by longjmp, or throw a C++ exception.
typedef void (*tenon_error_handler)(const char* message, void* user_data);

/// Sets, for the whole process, what happens when a function that has no way to report failure fails: an operation
/// given the wrong shapes, say, or a tensor too large for its context.
///
/// Without a handler (NULL, the default) the message is printed and the process aborts, as with ggml. With one, the
/// handler is called and the function then returns NULL or zero, leaving its context as it was. Passing that NULL
/// on is another error, not a crash.
///
/// A function that can report failure, by a status, false or NULL, does so and logs the message instead.
GGML_API void tenon_set_error_handler(tenon_error_handler handler, void* user_data);

/// The bytes that a matrix in a split buffer type takes on one device.
GGML_API size_t tenon_split_bytes(ggml_backend_buffer_type_t buft, const struct ggml_tensor* matrix,
                                  ggml_backend_dev_t device);

/// The most that a device does in a second.
struct tenon_device_limits {
    double read_bytes;
    double int8_multiply_adds;
    double f32_multiply_adds;
};

/// Measures them, in about a second and with 1 GiB of the device's memory. With `n_threads` 0 a CPU uses all that are
/// available. Returns false on failure.
GGML_API bool tenon_device_measure(ggml_backend_dev_t device, int n_threads, struct tenon_device_limits* limits);

/// What the process has sent to a device.
struct tenon_traffic {
    uint64_t messages;
    uint64_t bytes;
    uint64_t buffers_registered;
};

/// Returns false unless the back end is one of ggml-hexagon.h's.
GGML_API bool tenon_hexagon_traffic(ggml_backend_t backend, struct tenon_traffic* traffic);

#ifdef __cplusplus
}
#endif
