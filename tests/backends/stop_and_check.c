// Stops a long graph on one device, gives it a NaN, and forks. Prints what came of each.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "tenon.h"

enum { steps = 4096, width = 32 };

static struct ggml_context* new_context(void) {
    return ggml_init((struct ggml_init_params){2 * steps * ggml_tensor_overhead(), NULL, true});
}

static void fill(struct ggml_tensor* tensor, float value) {
    float values[width * width];
    for (int i = 0; i < width * width; ++i) values[i] = value;
    ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
}

static float first_of(const struct ggml_tensor* tensor) {
    float value = 0;
    ggml_backend_tensor_get(tensor, &value, 0, sizeof value);
    return value;
}

static bool stop_at_zero(void* polls_left) {
    return (*(int*)polls_left)-- == 0;
}

static void stop_and_fork(ggml_backend_t backend) {
    struct ggml_context* context = new_context();
    struct ggml_cgraph* graph = ggml_new_graph_custom(context, steps, false);
    struct ggml_tensor* count = ggml_new_tensor_1d(context, GGML_TYPE_F32, width);
    for (int i = 0; i < steps; ++i) ggml_build_forward_expand(graph, ggml_scale_bias_inplace(context, count, 1, 1));
    ggml_backend_alloc_ctx_tensors(context, backend);

    ggml_backend_reg_t family = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
    ggml_backend_set_abort_callback_t watch =
        (ggml_backend_set_abort_callback_t)ggml_backend_reg_get_proc_address(family, "ggml_backend_set_abort_callback");
    int polls_left = 2;
    watch(backend, stop_at_zero, &polls_left);
    for (int run = 0; run < 2; ++run) {
        fill(count, 0);
        const enum ggml_status status = ggml_backend_graph_compute(backend, graph);
        printf("%d %g\n", status, first_of(count));
    }

    fflush(stdout);
    if (fork() == 0) {
        alarm(60);
        puts(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS ? "computed" : tenon_last_error());
        fflush(stdout);
        _exit(0);
    }
    wait(NULL);
    watch(backend, NULL, NULL);
}

static void check(ggml_backend_t backend) {
    struct ggml_context* weights = new_context();
    struct ggml_tensor* gain = ggml_new_tensor_1d(weights, GGML_TYPE_F32, width);
    struct ggml_tensor* matrix = ggml_set_name(ggml_new_tensor_2d(weights, GGML_TYPE_F32, width, width), "matrix");
    ggml_backend_alloc_ctx_tensors(weights, backend);
    fill(gain, 2);

    struct ggml_context* context = new_context();
    struct ggml_tensor* x = ggml_new_tensor_1d(context, GGML_TYPE_F32, width);
    struct ggml_tensor* normed = ggml_mul(context, ggml_rms_norm(context, x, 0), gain);
    struct ggml_tensor* y = ggml_add(context, ggml_set_name(ggml_mul_mat(context, matrix, normed), "product"), x);
    struct ggml_cgraph* graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, y);
    ggml_backend_t backends[] = {backend, ggml_backend_init_by_name("CPU", NULL)};
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 2, 16, false, true);
    ggml_backend_sched_alloc_graph(scheduler, graph);

    setenv("TENON_CHECK", "1", 1);
    const float faults[] = {NAN, 1};
    for (int run = 0; run < 2; ++run) {
        fill(x, 1);
        fill(matrix, 1);
        ggml_backend_tensor_set(matrix, &faults[run], (5 * width + 7) * sizeof(float), sizeof(float));
        if (ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS) {
            printf("%.2f\n", first_of(y));
        } else {
            puts(tenon_last_error());
        }
    }
    ggml_backend_sched_free(scheduler);
}

int main(int count, char** arguments) {
    ggml_backend_t backend = count == 2 ? ggml_backend_init_by_name(arguments[1], NULL) : NULL;
    if (backend == NULL) return 1;
    stop_and_fork(backend);
    check(backend);
    return 0;
}
