// Preloaded into a client that computes a token at a time on the CPU. It compiles each text's first graph for the DSP,
// and then steps the DSP beside it. For each token, SHADOW_RECORD gets a line: the messages, bytes and buffers that the
// step sent, and the squared error of the DSP's logits over the squared size of the client's.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <ggml-hexagon.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>

static ggml_backend_t dsp;

/// The one index that the first node of this kind takes.
static int32_t index_of(struct ggml_cgraph* graph, enum ggml_op op) {
    int node = 0;
    while (ggml_graph_node(graph, node)->op != op) ++node;
    return *(const int32_t*)ggml_graph_node(graph, node)->src[1]->data;
}

static enum ggml_status shadow(const char* name, ggml_backend_sched_t scheduler, struct ggml_cgraph* graph) {
    enum ggml_status (*compute)(ggml_backend_sched_t, struct ggml_cgraph*) = dlsym(RTLD_NEXT, name);
    const struct ggml_tensor* logits = ggml_graph_node(graph, -1);
    const int64_t count = ggml_nelements(logits);
    if (count == 0) return compute(scheduler, graph);

    const int32_t token = index_of(graph, GGML_OP_GET_ROWS);
    const int32_t position = index_of(graph, GGML_OP_ROPE);
    if (dsp == NULL || position == 0) {
        if (dsp == NULL) dsp = ggml_backend_hexagon_init();
        if (ggml_backend_hexagon_qwen35_compile(dsp, graph, NULL) != 0) GGML_ABORT("%s", tenon_last_error());
    }

    float* ours = malloc(count * sizeof(float));
    struct tenon_traffic before;
    struct tenon_traffic after;
    tenon_hexagon_traffic(dsp, &before);
    if (ggml_backend_hexagon_qwen35_step(dsp, token, position, ours, count) != 0) GGML_ABORT("%s", tenon_last_error());
    tenon_hexagon_traffic(dsp, &after);

    const enum ggml_status status = compute(scheduler, graph);
    double error = 0;
    double size = 0;
    for (int64_t i = 0; i < count; ++i) {
        const double theirs = ((const float*)logits->data)[i];
        error += (ours[i] - theirs) * (ours[i] - theirs);
        size += theirs * theirs;
    }
    free(ours);

    FILE* record = fopen(getenv("SHADOW_RECORD"), "a");
    fprintf(record, "%d %d %d %g\n", (int)(after.messages - before.messages), (int)(after.bytes - before.bytes),
            (int)(after.buffers_registered - before.buffers_registered), error / size);
    fclose(record);
    return status;
}

enum ggml_status ggml_backend_sched_graph_compute(ggml_backend_sched_t sched, struct ggml_cgraph* graph) {
    return shadow(__func__, sched, graph);
}

enum ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched, struct ggml_cgraph* graph) {
    return shadow(__func__, sched, graph);
}
