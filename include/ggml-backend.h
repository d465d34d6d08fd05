// Devices, their memory, and running graphs on them.
//
// A registry entry (reg) is a family of devices. A device opens back ends, which compute graphs, and has a buffer
// type (buft), which allocates buffers, which hold tensors' data. Entries, devices and buffer types live as long as
// the process; the caller frees back ends, buffers, events and schedulers.
#pragma once

#include "ggml-alloc.h"
#include "ggml.h"

#define GGML_BACKEND_API GGML_API

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ggml_backend_reg* ggml_backend_reg_t;
typedef struct ggml_backend_device* ggml_backend_dev_t;
typedef struct ggml_backend_event* ggml_backend_event_t;
typedef struct ggml_backend_sched* ggml_backend_sched_t;
typedef void* ggml_backend_graph_plan_t;

// ---- Devices --------------------------------------------------------------------------------------------------------

enum ggml_backend_dev_type {
    GGML_BACKEND_DEVICE_TYPE_CPU,
    GGML_BACKEND_DEVICE_TYPE_GPU,    ///< with memory of its own
    GGML_BACKEND_DEVICE_TYPE_IGPU,   ///< sharing the host's memory
    GGML_BACKEND_DEVICE_TYPE_ACCEL,  ///< works beside the CPU
    GGML_BACKEND_DEVICE_TYPE_META,   ///< several devices as one
};

struct ggml_backend_dev_caps {
    bool async;                 ///< calls may return before their work is done
    bool host_buffer;           ///< has a type of host memory that transfers faster
    bool buffer_from_host_ptr;  ///< can work on the caller's memory
    bool events;
    bool mmap_support;  ///< weights are best loaded from a mapped file
};

struct ggml_backend_dev_props {
    const char* name;
    const char* description;
    size_t memory_free;
    size_t memory_total;
    enum ggml_backend_dev_type type;
    const char* device_id;  ///< the bus address, or NULL
    struct ggml_backend_dev_caps caps;
};

GGML_API const char* ggml_backend_dev_name(ggml_backend_dev_t device);
GGML_API const char* ggml_backend_dev_description(ggml_backend_dev_t device);
GGML_API enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device);
GGML_API void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t* free, size_t* total);
GGML_API void ggml_backend_dev_get_props(ggml_backend_dev_t device, struct ggml_backend_dev_props* props);
GGML_API ggml_backend_reg_t ggml_backend_dev_backend_reg(ggml_backend_dev_t device);
/// Opens a back end; NULL on failure. `params` is ignored.
GGML_API ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t device, const char* params);
GGML_API ggml_backend_buffer_type_t ggml_backend_dev_buffer_type(ggml_backend_dev_t device);
/// NULL if the device has none.
GGML_API ggml_backend_buffer_type_t ggml_backend_dev_host_buffer_type(ggml_backend_dev_t device);
/// A buffer over the caller's memory, which must outlive it; NULL if the device cannot use that.
GGML_API ggml_backend_buffer_t ggml_backend_dev_buffer_from_host_ptr(ggml_backend_dev_t device, void* ptr, size_t size,
                                                                     size_t max_tensor_size);
/// Whether the device can compute this node. Its tensors need no memory.
GGML_API bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor* op);
/// Whether the device can reach memory of this type.
GGML_API bool ggml_backend_dev_supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t buft);
/// Whether the node is worth computing here although its weights are in host memory.
GGML_API bool ggml_backend_dev_offload_op(ggml_backend_dev_t device, const struct ggml_tensor* op);

// ---- The registry ---------------------------------------------------------------------------------------------------
// It lists only families that have a device. Names are matched ignoring case, and a search that fails gives NULL.

GGML_API size_t ggml_backend_reg_count(void);
GGML_API ggml_backend_reg_t ggml_backend_reg_get(size_t index);
GGML_API ggml_backend_reg_t ggml_backend_reg_by_name(const char* name);
GGML_API const char* ggml_backend_reg_name(ggml_backend_reg_t reg);
GGML_API size_t ggml_backend_reg_dev_count(ggml_backend_reg_t reg);
GGML_API ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t reg, size_t index);

GGML_API size_t ggml_backend_dev_count(void);
GGML_API ggml_backend_dev_t ggml_backend_dev_get(size_t index);
GGML_API ggml_backend_dev_t ggml_backend_dev_by_name(const char* name);
GGML_API ggml_backend_dev_t ggml_backend_dev_by_type(enum ggml_backend_dev_type type);

GGML_API ggml_backend_t ggml_backend_init_by_name(const char* name, const char* params);
GGML_API ggml_backend_t ggml_backend_init_by_type(enum ggml_backend_dev_type type, const char* params);
/// A GPU if there is one, else the CPU.
GGML_API ggml_backend_t ggml_backend_init_best(void);

/// Lists an entry and its devices, or one device, unless already listed.
GGML_API void ggml_backend_register(ggml_backend_reg_t reg);
GGML_API void ggml_backend_device_register(ggml_backend_dev_t device);
/// Takes an entry and its devices off the lists.
GGML_API void ggml_backend_unload(ggml_backend_reg_t reg);
/// List the plug-ins in the folder, or without one those of a program under `tenon exec`, and any that
/// GGML_BACKEND_PATH names. Tenon's own back ends need no loading.
GGML_API void ggml_backend_load_all(void);
GGML_API void ggml_backend_load_all_from_path(const char* dir_path);
/// Lists a plug-in that was built for this release of ggml. NULL if it cannot be loaded, which is logged, or has no
/// device.
GGML_API ggml_backend_reg_t ggml_backend_load(const char* path);

/// An optional function of the family, or NULL. Those below are called by their type's name without `_t`.
GGML_API void* ggml_backend_reg_get_proc_address(ggml_backend_reg_t reg, const char* name);

struct ggml_backend_feature {
    const char* name;
    const char* value;
};

/// The list ends with a NULL name.
typedef struct ggml_backend_feature* (*ggml_backend_get_features_t)(ggml_backend_reg_t reg);
typedef void (*ggml_backend_set_n_threads_t)(ggml_backend_t backend, int n_threads);
typedef void (*ggml_backend_set_abort_callback_t)(ggml_backend_t backend, ggml_abort_callback abort_callback,
                                                  void* abort_callback_data);
/// The list ends with NULL.
typedef ggml_backend_buffer_type_t* (*ggml_backend_dev_get_extra_bufts_t)(ggml_backend_dev_t device);
/// Families of GPUs have the first of these, for weights whose rows their devices share. No family has the rest.
typedef ggml_backend_buffer_type_t (*ggml_backend_split_buffer_type_t)(int main_device, const float* tensor_split);
typedef void* (*ggml_backend_comm_init_t)(ggml_backend_t* backends, size_t n_backends);
typedef void (*ggml_backend_comm_free_t)(void* comm_ctx);
typedef bool (*ggml_backend_comm_allreduce_tensor_t)(void* comm_ctx, struct ggml_tensor** tensors);

// ---- Buffer types ---------------------------------------------------------------------------------------------------

GGML_API ggml_backend_buffer_type_t ggml_backend_cpu_buffer_type(void);
GGML_API const char* ggml_backend_buft_name(ggml_backend_buffer_type_t buft);
GGML_API ggml_backend_dev_t ggml_backend_buft_get_device(ggml_backend_buffer_type_t buft);
/// Whether a tensor's `data` can be used as an ordinary pointer.
GGML_API bool ggml_backend_buft_is_host(ggml_backend_buffer_type_t buft);
GGML_API size_t ggml_backend_buft_get_alignment(ggml_backend_buffer_type_t buft);
/// Bytes in the largest buffer.
GGML_API size_t ggml_backend_buft_get_max_size(ggml_backend_buffer_type_t buft);
/// Bytes that the tensor would take.
GGML_API size_t ggml_backend_buft_get_alloc_size(ggml_backend_buffer_type_t buft, const struct ggml_tensor* tensor);
/// NULL on failure. A size of zero is allowed.
GGML_API ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t buft, size_t size);
/// As ggml_backend_alloc_ctx_tensors_from_buft and its `_size`, for a list of tensors.
GGML_API ggml_backend_buffer_t ggml_backend_buft_alloc_buffer_n(ggml_backend_buffer_type_t buft,
                                                                struct ggml_tensor** tensors, int n_tensors);
GGML_API size_t ggml_backend_buft_get_alloc_size_n(ggml_backend_buffer_type_t buft, struct ggml_tensor** tensors,
                                                   int n_tensors);

// ---- Buffers --------------------------------------------------------------------------------------------------------

/// The scheduler runs a node on the device that holds its WEIGHTS.
enum ggml_backend_buffer_usage {
    GGML_BACKEND_BUFFER_USAGE_ANY = 0,
    GGML_BACKEND_BUFFER_USAGE_WEIGHTS = 1,
    GGML_BACKEND_BUFFER_USAGE_COMPUTE = 2,
};

/// A buffer over the caller's memory, which must outlive it.
GGML_API ggml_backend_buffer_t ggml_backend_cpu_buffer_from_ptr(void* ptr, size_t size);
GGML_API void ggml_backend_buffer_free(ggml_backend_buffer_t buffer);
GGML_API const char* ggml_backend_buffer_name(ggml_backend_buffer_t buffer);
GGML_API ggml_backend_buffer_type_t ggml_backend_buffer_get_type(ggml_backend_buffer_t buffer);
/// NULL if the buffer is empty.
GGML_API void* ggml_backend_buffer_get_base(ggml_backend_buffer_t buffer);
GGML_API size_t ggml_backend_buffer_get_size(ggml_backend_buffer_t buffer);
GGML_API bool ggml_backend_buffer_is_host(ggml_backend_buffer_t buffer);
GGML_API size_t ggml_backend_buffer_get_alignment(ggml_backend_buffer_t buffer);
GGML_API size_t ggml_backend_buffer_get_max_size(ggml_backend_buffer_t buffer);
GGML_API size_t ggml_backend_buffer_get_alloc_size(ggml_backend_buffer_t buffer, const struct ggml_tensor* tensor);
GGML_API enum ggml_backend_buffer_usage ggml_backend_buffer_get_usage(ggml_backend_buffer_t buffer);
GGML_API void ggml_backend_buffer_set_usage(ggml_backend_buffer_t buffer, enum ggml_backend_buffer_usage usage);
/// Sets every byte.
GGML_API void ggml_backend_buffer_clear(ggml_backend_buffer_t buffer, uint8_t value);
/// Buffers keep nothing per tensor, so these two have nothing to do.
GGML_API enum ggml_status ggml_backend_buffer_init_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor* tensor);
GGML_API void ggml_backend_buffer_reset(ggml_backend_buffer_t buffer);

/// Places a tensor that has no memory at `addr`, inside the buffer.
GGML_API enum ggml_status ggml_backend_tensor_alloc(ggml_backend_buffer_t buffer, struct ggml_tensor* tensor,
                                                    void* addr);
/// Gives a view its address, once its source has one.
GGML_API enum ggml_status ggml_backend_view_init(struct ggml_tensor* tensor);

// ---- Tensors' data --------------------------------------------------------------------------------------------------
// Offsets and sizes are in bytes, and are checked against both the tensor and its buffer.

GGML_API void ggml_backend_tensor_set(struct ggml_tensor* tensor, const void* data, size_t offset, size_t size);
GGML_API void ggml_backend_tensor_get(const struct ggml_tensor* tensor, void* data, size_t offset, size_t size);
GGML_API void ggml_backend_tensor_memset(struct ggml_tensor* tensor, uint8_t value, size_t offset, size_t size);
/// Moves `n_copies` runs of `size` bytes, which lie the given strides apart.
GGML_API void ggml_backend_tensor_set_2d(struct ggml_tensor* tensor, const void* data, size_t offset, size_t size,
                                         size_t n_copies, size_t stride_tensor, size_t stride_data);
GGML_API void ggml_backend_tensor_get_2d(const struct ggml_tensor* tensor, void* data, size_t offset, size_t size,
                                         size_t n_copies, size_t stride_tensor, size_t stride_data);
/// Between tensors of the same type, shape and strides, on any devices.
GGML_API void ggml_backend_tensor_copy(const struct ggml_tensor* src, struct ggml_tensor* dst);
/// Each of those for several tensors. Tensor i has `sizes[i]` bytes at `offsets[i]`, and `data` at `data_offsets[i]`.
GGML_API void ggml_backend_tensor_set_n(struct ggml_tensor* const* tensors, const void* data, const size_t* offsets,
                                        const size_t* sizes, const size_t* data_offsets, size_t n_tensors);
GGML_API void ggml_backend_tensor_get_n(const struct ggml_tensor* const* tensors, void* data, const size_t* offsets,
                                        const size_t* sizes, const size_t* data_offsets, size_t n_tensors);
GGML_API void ggml_backend_tensor_copy_n(const struct ggml_tensor* const* srcs, struct ggml_tensor* const* dsts,
                                         size_t n_tensors);

/// The same, in order with a back end's other work. Keep `data` until ggml_backend_synchronize().
GGML_API void ggml_backend_tensor_set_async(ggml_backend_t backend, struct ggml_tensor* tensor, const void* data,
                                            size_t offset, size_t size);
GGML_API void ggml_backend_tensor_get_async(ggml_backend_t backend, const struct ggml_tensor* tensor, void* data,
                                            size_t offset, size_t size);
GGML_API void ggml_backend_tensor_set_2d_async(ggml_backend_t backend, struct ggml_tensor* tensor, const void* data,
                                               size_t offset, size_t size, size_t n_copies, size_t stride_tensor,
                                               size_t stride_data);
GGML_API void ggml_backend_tensor_get_2d_async(ggml_backend_t backend, const struct ggml_tensor* tensor, void* data,
                                               size_t offset, size_t size, size_t n_copies, size_t stride_tensor,
                                               size_t stride_data);
GGML_API void ggml_backend_tensor_copy_async(ggml_backend_t backend_src, ggml_backend_t backend_dst,
                                             const struct ggml_tensor* src, struct ggml_tensor* dst);

// ---- Back ends ------------------------------------------------------------------------------------------------------

GGML_API void ggml_backend_free(ggml_backend_t backend);
GGML_API const char* ggml_backend_name(ggml_backend_t backend);
/// The same for all back ends of one family.
GGML_API ggml_guid_t ggml_backend_guid(ggml_backend_t backend);
GGML_API ggml_backend_dev_t ggml_backend_get_device(ggml_backend_t backend);

/// Shorthands for the functions of the back end's device and of its buffer type.
GGML_API ggml_backend_buffer_type_t ggml_backend_get_default_buffer_type(ggml_backend_t backend);
GGML_API ggml_backend_buffer_t ggml_backend_alloc_buffer(ggml_backend_t backend, size_t size);
GGML_API size_t ggml_backend_get_alignment(ggml_backend_t backend);
GGML_API size_t ggml_backend_get_max_size(ggml_backend_t backend);
GGML_API bool ggml_backend_supports_op(ggml_backend_t backend, const struct ggml_tensor* op);
GGML_API bool ggml_backend_supports_buft(ggml_backend_t backend, ggml_backend_buffer_type_t buft);
GGML_API bool ggml_backend_offload_op(ggml_backend_t backend, const struct ggml_tensor* op);

/// Computes a graph whose tensors all have memory.
GGML_API enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph* cgraph);
GGML_API enum ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, struct ggml_cgraph* cgraph);
/// Waits for all the work given to the back end.
GGML_API void ggml_backend_synchronize(ggml_backend_t backend);

/// A graph made ready to be computed many times.
GGML_API ggml_backend_graph_plan_t ggml_backend_graph_plan_create(ggml_backend_t backend, struct ggml_cgraph* cgraph);
GGML_API enum ggml_status ggml_backend_graph_plan_compute(ggml_backend_t backend, ggml_backend_graph_plan_t plan);
GGML_API void ggml_backend_graph_plan_free(ggml_backend_t backend, ggml_backend_graph_plan_t plan);

/// An event marks a point in a back end's work.
GGML_API ggml_backend_event_t ggml_backend_event_new(ggml_backend_dev_t device);
GGML_API void ggml_backend_event_free(ggml_backend_event_t event);
GGML_API void ggml_backend_event_record(ggml_backend_event_t event, ggml_backend_t backend);
/// The caller waits for that point.
GGML_API void ggml_backend_event_synchronize(ggml_backend_event_t event);
/// The back end's later work waits for that point.
GGML_API void ggml_backend_event_wait(ggml_backend_t backend, ggml_backend_event_t event);

// ---- The scheduler --------------------------------------------------------------------------------------------------
// It divides a graph among back ends, plans its memory and runs it. For each new graph: reset, alloc_graph, write
// the inputs, graph_compute. A graph that has not changed can be computed again at once.

/// Back ends come in order of preference, with the CPU last. `bufts` may be NULL for their default buffer types.
/// With `parallel`, a graph can be started while devices still work on the one before.
GGML_API ggml_backend_sched_t ggml_backend_sched_new(ggml_backend_t* backends, ggml_backend_buffer_type_t* bufts,
                                                     int n_backends, size_t graph_size, bool parallel, bool op_offload);
GGML_API void ggml_backend_sched_free(ggml_backend_sched_t sched);

/// Grows the buffers to fit the graph. Reserve the largest graph to avoid allocating later.
GGML_API bool ggml_backend_sched_reserve(ggml_backend_sched_t sched, struct ggml_cgraph* measure_graph);
/// Writes the bytes that each back end would need, and allocates nothing.
GGML_API void ggml_backend_sched_reserve_size(ggml_backend_sched_t sched, struct ggml_cgraph* measure_graph,
                                              size_t* sizes);
/// Chooses a back end for each node, and allocates nothing.
GGML_API void ggml_backend_sched_split_graph(ggml_backend_sched_t sched, struct ggml_cgraph* graph);
GGML_API bool ggml_backend_sched_alloc_graph(ggml_backend_sched_t sched, struct ggml_cgraph* graph);
/// Allocates the graph first, if that has not been done.
GGML_API enum ggml_status ggml_backend_sched_graph_compute(ggml_backend_sched_t sched, struct ggml_cgraph* graph);
GGML_API enum ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched, struct ggml_cgraph* graph);
GGML_API void ggml_backend_sched_synchronize(ggml_backend_sched_t sched);
/// Forgets the graph and the choices made for it. The buffers keep their contents.
GGML_API void ggml_backend_sched_reset(ggml_backend_sched_t sched);

/// Overrides the choice of back end until the next reset.
GGML_API void ggml_backend_sched_set_tensor_backend(ggml_backend_sched_t sched, struct ggml_tensor* node,
                                                    ggml_backend_t backend);
GGML_API ggml_backend_t ggml_backend_sched_get_tensor_backend(ggml_backend_sched_t sched, struct ggml_tensor* node);

GGML_API int ggml_backend_sched_get_n_backends(ggml_backend_sched_t sched);
GGML_API ggml_backend_t ggml_backend_sched_get_backend(ggml_backend_sched_t sched, int i);
GGML_API ggml_backend_buffer_type_t ggml_backend_sched_get_buffer_type(ggml_backend_sched_t sched,
                                                                       ggml_backend_t backend);
GGML_API size_t ggml_backend_sched_get_buffer_size(ggml_backend_sched_t sched, ggml_backend_t backend);
/// How many runs of nodes on one back end the last graph had.
GGML_API int ggml_backend_sched_get_n_splits(ggml_backend_sched_t sched);
GGML_API int ggml_backend_sched_get_n_copies(ggml_backend_sched_t sched);
/// Not in ggml. The graph that was last scheduled, with any copies between devices; empty before the first. It belongs
/// to the scheduler and refers to your tensors. It can be read and exported, but not extended.
GGML_API struct ggml_cgraph* ggml_backend_sched_get_graph_copy(ggml_backend_sched_t sched);

/// Called for each node with `ask` true; return whether you want to see it. If so it is called again, with `ask`
/// false, once the node is computed; return false to stop.
typedef bool (*ggml_backend_sched_eval_callback)(struct ggml_tensor* t, bool ask, void* user_data);
GGML_API void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t sched,
                                                   ggml_backend_sched_eval_callback callback, void* user_data);

/// Called when a graph needs more memory than was reserved. `backend_ids_changed` is always false, and
/// `graph_size_changed` says whether the graph before had another number of tensors.
typedef void (*ggml_backend_sched_realloc_callback)(ggml_backend_sched_t sched, struct ggml_cgraph* graph,
                                                    bool backend_ids_changed, bool graph_size_changed, void* user_data);
GGML_API void ggml_backend_sched_set_realloc_callback(ggml_backend_sched_t sched,
                                                      ggml_backend_sched_realloc_callback callback, void* user_data);

/// An offer to copy only a part of some weights to a device. It is never taken up.
typedef bool (*ggml_backend_sched_copy_callback)(ggml_backend_t backend, const struct ggml_tensor* src,
                                                 struct ggml_tensor* dst, struct ggml_cgraph* graph, void* user_data);
GGML_API void ggml_backend_sched_set_copy_callback(ggml_backend_sched_t sched,
                                                   ggml_backend_sched_copy_callback callback, void* user_data);

// ---- Comparing back ends --------------------------------------------------------------------------------------------

struct ggml_backend_graph_copy {
    ggml_backend_buffer_t buffer;
    struct ggml_context* ctx_allocated;    ///< tensors that own memory
    struct ggml_context* ctx_unallocated;  ///< views
    struct ggml_cgraph* graph;
};

/// Copies an allocated graph, with its data, to a back end's memory. All fields are NULL on failure.
#if defined(__GNUC__) && defined(__cplusplus)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // the function has the name of its result
#endif
GGML_API struct ggml_backend_graph_copy ggml_backend_graph_copy(ggml_backend_t backend, struct ggml_cgraph* graph);
#if defined(__GNUC__) && defined(__cplusplus)
#pragma GCC diagnostic pop
#endif
GGML_API void ggml_backend_graph_copy_free(struct ggml_backend_graph_copy copy);

/// Receives a node as each back end computed it. Return false to stop.
typedef bool (*ggml_backend_eval_callback)(int node_index, struct ggml_tensor* t1, struct ggml_tensor* t2,
                                           void* user_data);
/// Computes the graph on `backend1` and a copy on `backend2`. With `test_nodes` it runs them whole and shows the
/// callback those nodes; without, it goes node by node and shows all but views. False if either could not be run.
GGML_API bool ggml_backend_compare_graph_backend(ggml_backend_t backend1, ggml_backend_t backend2,
                                                 struct ggml_cgraph* graph, ggml_backend_eval_callback callback,
                                                 void* user_data, struct ggml_tensor const* const* test_nodes,
                                                 size_t num_test_nodes);

// ---- The meta device ------------------------------------------------------------------------------------------------
// Several devices as one, which share each op's work. The function is asked how each tensor in its memory is divided.
// Along an axis, a tensor has `n_segments` segments, and `ne[segment * n_devs + device]` is a device's length in one.
// Its back end computes only through a scheduler.

#define GGML_BACKEND_META_MAX_DEVICES 16

enum ggml_backend_meta_split_axis {
    GGML_BACKEND_SPLIT_AXIS_0 = 0,
    GGML_BACKEND_SPLIT_AXIS_1 = 1,
    GGML_BACKEND_SPLIT_AXIS_2 = 2,
    GGML_BACKEND_SPLIT_AXIS_3 = 3,
    GGML_BACKEND_SPLIT_AXIS_MIRRORED = 10,
    GGML_BACKEND_SPLIT_AXIS_PARTIAL = 11,
    GGML_BACKEND_SPLIT_AXIS_NONE = 98,
    GGML_BACKEND_SPLIT_AXIS_UNKNOWN = 99,
};

struct ggml_backend_meta_split_state {
    enum ggml_backend_meta_split_axis axis;
    int64_t ne[16 * GGML_BACKEND_META_MAX_DEVICES];
    uint32_t n_segments;
};

typedef struct ggml_backend_meta_split_state (*ggml_backend_meta_get_split_state_t)(const struct ggml_tensor* tensor,
                                                                                    void* userdata);
GGML_API const char* ggml_backend_meta_split_axis_name(enum ggml_backend_meta_split_axis split_axis);
GGML_API ggml_backend_dev_t ggml_backend_meta_device(ggml_backend_dev_t* devs, size_t n_devs,
                                                     ggml_backend_meta_get_split_state_t get_split_state,
                                                     void* get_split_state_ud);

#ifdef __cplusplus
}
#endif
