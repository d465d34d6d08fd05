// Giving tensors their memory: one by one, a context at a time, or planned over a graph.
#pragma once

#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ggml_backend* ggml_backend_t;
typedef struct ggml_backend_buffer* ggml_backend_buffer_t;
typedef struct ggml_backend_buffer_type* ggml_backend_buffer_type_t;

// ---- One tensor after another ---------------------------------------------------------------------------------------

struct ggml_tallocr {
    ggml_backend_buffer_t buffer;
    void* base;
    size_t alignment;
    size_t offset;  ///< of the first free byte
};

GGML_API struct ggml_tallocr ggml_tallocr_new(ggml_backend_buffer_t buffer);
/// Places the tensor at the next aligned address; GGML_STATUS_ALLOC_FAILED if the buffer is full.
GGML_API enum ggml_status ggml_tallocr_alloc(struct ggml_tallocr* talloc, struct ggml_tensor* tensor);

// ---- A whole context ------------------------------------------------------------------------------------------------

/// Places every tensor of a no_alloc context that has no memory yet in one new buffer, which the caller frees.
/// NULL on failure, or if nothing needed memory.
GGML_API struct ggml_backend_buffer* ggml_backend_alloc_ctx_tensors(struct ggml_context* ctx, ggml_backend_t backend);
GGML_API struct ggml_backend_buffer* ggml_backend_alloc_ctx_tensors_from_buft(struct ggml_context* ctx,
                                                                              ggml_backend_buffer_type_t buft);
/// The size that the buffer would have.
GGML_API size_t ggml_backend_alloc_ctx_tensors_from_buft_size(struct ggml_context* ctx,
                                                              ggml_backend_buffer_type_t buft);

// ---- A graph --------------------------------------------------------------------------------------------------------
// Tensors that are not needed at the same time share memory. Flag with ggml_set_input() those that you write before
// computing, and with ggml_set_output() those that you read afterwards.

typedef struct ggml_gallocr* ggml_gallocr_t;

GGML_API ggml_gallocr_t ggml_gallocr_new(ggml_backend_buffer_type_t buft);
/// With several buffers, among which ggml_gallocr_reserve_n() divides the tensors.
GGML_API ggml_gallocr_t ggml_gallocr_new_n(ggml_backend_buffer_type_t* bufts, int n_bufs);
GGML_API void ggml_gallocr_free(ggml_gallocr_t galloc);

/// Grows the buffers to fit the graph, without touching it. Reserve the largest graph to avoid allocating later.
GGML_API bool ggml_gallocr_reserve(ggml_gallocr_t galloc, struct ggml_cgraph* graph);
/// The ids give the buffer of each node and leaf.
GGML_API bool ggml_gallocr_reserve_n(ggml_gallocr_t galloc, struct ggml_cgraph* graph, const int* node_buffer_ids,
                                     const int* leaf_buffer_ids);
/// Writes the size that each buffer would need, and allocates nothing.
GGML_API void ggml_gallocr_reserve_n_size(ggml_gallocr_t galloc, struct ggml_cgraph* graph, const int* node_buffer_ids,
                                          const int* leaf_buffer_ids, size_t* sizes);
/// Gives addresses to the graph's tensors. They hold until the next call.
GGML_API bool ggml_gallocr_alloc_graph(ggml_gallocr_t galloc, struct ggml_cgraph* graph);
GGML_API size_t ggml_gallocr_get_buffer_size(ggml_gallocr_t galloc, int buffer_id);

/// Not in ggml. Writes where each of the graph's tensors lies, and when, as a CSV file that `tenon map` draws. The
/// graph may have been allocated in any way, or not at all. If the file cannot be written, that is logged.
GGML_API void ggml_gallocr_export_allocs(const char* filename, struct ggml_cgraph* graph);

#ifdef __cplusplus
}
#endif
