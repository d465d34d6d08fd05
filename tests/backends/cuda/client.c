// Calls each function of ggml-cuda.h, and prints what came of it.

#include <stdio.h>

#include "ggml-alloc.h"
#include "ggml-cuda.h"

static const char* name_of(ggml_backend_buffer_type_t buft) {
    return buft != NULL ? ggml_backend_buft_name(buft) : "none";
}

static void add_across_devices(ggml_backend_t* backends) {
    struct ggml_tensor* tensors[2];
    for (int i = 0; i < 2; ++i) {
        struct ggml_context* context = ggml_init((struct ggml_init_params){ggml_tensor_overhead(), NULL, true});
        tensors[i] = ggml_new_tensor_1d(context, GGML_TYPE_F32, 2);
        ggml_backend_alloc_ctx_tensors(context, backends[i]);
        const float values[2] = {1.0F + (float)i, 10};
        ggml_backend_tensor_set(tensors[i], values, 0, sizeof values);
    }
    const bool done = ggml_backend_cuda_allreduce_tensor(backends, tensors, 2);
    for (int i = 0; i < 2; ++i) {
        float sums[2];
        ggml_backend_tensor_get(tensors[i], sums, 0, sizeof sums);
        printf("allreduce %d: %g %g\n", done, sums[0], sums[1]);
    }
}

int main(void) {
    char description[10] = "untouched";
    size_t free_bytes = 1;
    size_t total_bytes = 1;
    ggml_backend_cuda_get_device_description(1, description, sizeof description);
    ggml_backend_cuda_get_device_memory(1, &free_bytes, &total_bytes);
    printf("devices %d, reg %d, '%s', %zu GiB, free %d\n", ggml_backend_cuda_get_device_count(),
           ggml_backend_cuda_reg() != NULL, description, total_bytes >> 30, free_bytes > 0);

    ggml_backend_t backends[] = {ggml_backend_cuda_init(0), ggml_backend_cuda_init(1), ggml_backend_cuda_init(2),
                                 ggml_backend_init_by_name("CPU", NULL)};
    printf("is cuda %d %d %d\n", ggml_backend_is_cuda(backends[1]), ggml_backend_is_cuda(backends[2]),
           ggml_backend_is_cuda(backends[3]));
    printf("types %s %s %s\n", name_of(ggml_backend_cuda_buffer_type(1)), name_of(ggml_backend_cuda_host_buffer_type()),
           name_of(ggml_backend_cuda_split_buffer_type(1, NULL)));

    void* pinned = ggml_cuda_host_malloc(100);
    printf("pinned %d, too large %d, registered %d\n", pinned != NULL, ggml_cuda_host_malloc((size_t)1 << 50) != NULL,
           ggml_backend_cuda_register_host_buffer(description, sizeof description));
    ggml_backend_cuda_unregister_host_buffer(description);
    ggml_cuda_host_free(pinned);

    if (backends[1] != NULL) add_across_devices(backends);
    return ggml_backend_cuda_allreduce_tensor(backends, NULL, 0) ? 1 : 0;
}
