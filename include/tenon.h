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

/// Like ggml_build_backward_expand, for a loss whose `gradient` with respect to `result` is known already. That is F32,
/// has the shape of `result`, and may be a node of the graph. Returns false on failure.
GGML_API bool tenon_build_backward_from(struct ggml_context* ctx, struct ggml_cgraph* graph, struct ggml_tensor* result,
                                        struct ggml_tensor* gradient);

/// Makes a backward pass, which starts at node `n_forward`, compute activations again instead of keeping them: as few
/// as bring the graph's unallocated tensors within `bytes` at their peak or, if none do, those that come nearest. The
/// context and the graph need room for up to `n_forward` more nodes.
/// Returns false on failure.
GGML_API bool tenon_graph_recompute(struct ggml_context* ctx, struct ggml_cgraph* graph, int n_forward, size_t bytes);

/// Adds optimisers' steps, each as soon as its gradient is known and nothing more reads its parameter, so that the
/// gradients are never all held at once. Call it after tenon_graph_recompute. Returns false on failure.
GGML_API bool tenon_graph_add_updates(struct ggml_cgraph* graph, struct ggml_tensor** updates, int n_updates);

/// The bytes that a tensor in a split buffer type, or in a meta device's, takes on one device.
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

/// What rank 0 of a job has had a rank do so far.
struct tenon_rank_traffic {
    uint64_t messages;   ///< of commands; each has one reply
    uint64_t bytes;      ///< in those
    uint64_t handovers;  ///< tensors that came straight from another rank
    uint64_t collectives;
};

/// For the rank that has this device. Returns false if it is no rank's.
GGML_API bool tenon_rank_get_traffic(ggml_backend_dev_t device, struct tenon_rank_traffic* traffic);

struct tenon_link {
    double latency;  ///< seconds, one way
    double bytes_per_second;
};

/// Measures the way from rank 0 to the rank that has this device. Returns false if that is rank 0, or none.
GGML_API bool tenon_rank_measure_link(ggml_backend_dev_t device, struct tenon_link* link);

#ifdef __cplusplus
}
#endif
