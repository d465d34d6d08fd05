// Lists the back ends, shows a buffer's properties, and computes on a tensor.

#include <stdio.h>

#include "ggml-backend.h"
#include "ggml.h"

static void list_devices(void) {
    for (size_t i = 0; i < ggml_backend_reg_count(); ++i) {
        ggml_backend_reg_t family = ggml_backend_reg_get(i);
        for (size_t j = 0; j < ggml_backend_reg_dev_count(family); ++j) {
            struct ggml_backend_dev_props device;
            ggml_backend_dev_get_props(ggml_backend_reg_dev_get(family, j), &device);
            printf("back end %s, device %s: %s, %zu MiB\n", ggml_backend_reg_name(family), device.name,
                   device.description, device.memory_total >> 20);
        }
    }
}

static void describe(ggml_backend_buffer_t buffer) {
    printf("buffer %s: %zu bytes, aligned to %zu, at most %zu, %s memory\n", ggml_backend_buffer_name(buffer),
           ggml_backend_buffer_get_size(buffer), ggml_backend_buffer_get_alignment(buffer),
           ggml_backend_buffer_get_max_size(buffer), ggml_backend_buffer_is_host(buffer) ? "host" : "device");
}

int main(void) {
    list_devices();

    // The context holds only descriptions. The data will be in a buffer, on the back end's device.
    const struct ggml_init_params params = {
        .mem_size = 3 * ggml_tensor_overhead() + ggml_graph_overhead(),
        .no_alloc = true,
    };
    struct ggml_context* context = ggml_init(params);
    ggml_backend_t backend = ggml_backend_init_best();
    if (context == NULL || backend == NULL) return 1;

    struct ggml_tensor* x = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);
    struct ggml_tensor* y = ggml_add(context, ggml_mul(context, x, x), x);
    struct ggml_cgraph* graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, y);

    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    if (buffer == NULL) return 1;
    describe(buffer);

    float values[4] = {1, 2, 3, 4};
    ggml_backend_tensor_set(x, values, 0, sizeof values);
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
    ggml_backend_tensor_get(y, values, 0, sizeof values);
    printf("x * x + x on %s: %g %g %g %g\n", ggml_backend_name(backend), values[0], values[1], values[2], values[3]);

    ggml_backend_buffer_free(buffer);
    ggml_backend_free(backend);
    ggml_free(context);
    return 0;
}
