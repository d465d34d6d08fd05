// Uses what differs between the ggml releases that Tenon serves. It is built with each release's own headers.

#include <stdio.h>
#include <string.h>

#include "ggml-cpu.h"
#include "ggml.h"

static void twice(struct ggml_tensor* result, const struct ggml_tensor* x, int part, int parts, void* data) {
    if (part != 0 || parts != 1 || data != NULL) return;
    for (int i = 0; i < ggml_nelements(x); ++i) ggml_set_f32_1d(result, i, 2 * ggml_get_f32_1d(x, i));
}

int main(int argc, char** argv) {
    struct ggml_context* context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20});
    struct ggml_tensor* unary = ggml_neg(context, ggml_set_f32(ggml_new_tensor_1d(context, GGML_TYPE_F32, 4), -3));
    struct ggml_tensor* custom = ggml_map_custom1(context, unary, twice, 1, NULL);
    struct ggml_tensor* gated = ggml_reglu(context, custom);
    struct ggml_cgraph* graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, gated);
    if (argc > 1 && strcmp(argv[1], "plan") == 0) return ggml_graph_plan(graph, 1, NULL).n_threads != 1;

    printf("%d %d %d\n", unary->op == GGML_OP_UNARY, custom->op == GGML_OP_MAP_CUSTOM1, gated->op == GGML_OP_GLU);
    printf("%s %s %s\n", ggml_op_name(GGML_OP_GLU), ggml_op_desc(unary), ggml_op_desc(custom));
    if (ggml_graph_compute_with_ctx(context, graph, 1) != GGML_STATUS_SUCCESS) return 1;
    printf("%g\n", ggml_get_f32_1d(gated, 1));
    ggml_free(context);
    return 0;
}
