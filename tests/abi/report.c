// Prints what the API answers about many tensors and a graph. Built against Tenon and against stock ggml, it must
// print the same.

#include <inttypes.h>
#include <stdio.h>

#include "ggml.h"

static void report(const struct ggml_tensor* t, const struct ggml_tensor* other) {
    printf("'%s' %s %" PRId64 " %" PRId64 " %zu %zu %zu %d ", ggml_get_name(t), ggml_op_desc(t), ggml_nelements(t),
           ggml_nrows(t), ggml_nbytes(t), ggml_nbytes_pad(t), ggml_element_size(t), ggml_n_dims(t));
    bool (*const questions[])(const struct ggml_tensor*) = {
        ggml_is_transposed,
        ggml_is_permuted,
        ggml_is_empty,
        ggml_is_scalar,
        ggml_is_vector,
        ggml_is_matrix,
        ggml_is_3d,
        ggml_is_contiguous,
        ggml_is_contiguous_1,
        ggml_is_contiguous_2,
        ggml_is_contiguous_rows,
        ggml_is_contiguously_allocated,
        ggml_is_contiguous_channels,
        ggml_is_view,
    };
    for (size_t i = 0; i < sizeof questions / sizeof *questions; ++i) printf("%d", questions[i](t));
    printf(" %d%d%d", ggml_are_same_shape(t, other), ggml_are_same_stride(t, other), ggml_can_repeat(t, other));
    int64_t at[4] = {0};
    if (!ggml_is_empty(t)) ggml_unravel_index(t, ggml_nelements(t) * 2 / 3, &at[0], &at[1], &at[2], &at[3]);
    for (int axis = 0; axis < 4; ++axis) printf(" %zu:%" PRId64, t->nb[axis], at[axis]);
    printf("\n");
}

static void report_views(enum ggml_type type, const int64_t* ne) {
    struct ggml_context* context = ggml_init((struct ggml_init_params){.mem_size = 1 << 16});
    struct ggml_tensor* t = ggml_set_name(ggml_new_tensor(context, type, 4, ne), "t");
    report(t, t);
    report(ggml_view_tensor(context, t), t);
    report(ggml_permute(context, t, 0, 2, 1, 3), t);
    report(ggml_permute(context, t, 0, 1, 3, 2), t);
    if (!ggml_is_quantized(type)) {
        report(ggml_transpose(context, t), t);
        report(ggml_permute(context, t, 2, 0, 1, 3), t);
    }
    for (int axis = 0; axis < 4; ++axis) {
        int64_t part[4] = {ne[0], ne[1], ne[2], ne[3]};
        if (part[axis] > 1) part[axis] -= axis == 0 ? ggml_blck_size(type) : 1;
        report(ggml_view_4d(context, t, part[0], part[1], part[2], part[3], t->nb[1], t->nb[2], t->nb[3], 0), t);
    }
    ggml_new_buffer(context, 5);
    printf("used %zu, largest %zu\n", ggml_used_mem(context), ggml_get_max_tensor_size(context));
    ggml_free(context);
}

static void report_graph(void) {
    struct ggml_context* context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    struct ggml_cgraph* graph = ggml_new_graph(context);
    enum { count = 200 };
    struct ggml_tensor* made[count];
    uint32_t random = 1;
    for (int i = 0; i < count; ++i) {
        random = random * 1664525 + 1013904223;
        made[i] = i % 7 == 0 ? ggml_new_tensor_1d(context, GGML_TYPE_F32, 4)
                             : ggml_add(context, made[(random >> 8) % i], made[(random >> 20) % i]);
        made[i]->op_params[15] = i;
        if (i % 31 == 30) ggml_build_forward_select(graph, &made[i - 2], 3, 1);
        if (i % 43 == 42) ggml_build_forward_expand(graph, made[i - 13]);
    }
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) printf("%d ", ggml_graph_node(graph, i)->op_params[15]);
    for (int i = 0; i < count; ++i) printf("\n%s %d", made[i]->name, made[i]->flags);
    printf("\n");
    ggml_free(context);
}

int main(void) {
    const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_I8, GGML_TYPE_Q4_0};
    for (size_t i = 0; i < sizeof types / sizeof *types; ++i) {
        for (int n = 0; n < 256; ++n) {
            const int64_t ne[4] = {(n & 3) * ggml_blck_size(types[i]), n >> 2 & 3, n >> 4 & 3, n >> 6};
            report_views(types[i], ne);
        }
    }
    report_graph();
    printf("tensor overhead %zu\n", ggml_tensor_overhead());
    for (size_t size = 0; size < 70000; size += size < 600 ? 1 : size / 16) {
        printf("graph overhead %zu\n", ggml_graph_overhead_custom(size, false));
    }
    return 0;
}
