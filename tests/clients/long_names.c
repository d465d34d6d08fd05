// Prints the room that a tensor takes, the length of a name cut to fit, whether the field after the name is intact, and
// the length of that name after a trip through a file.

#include <stdio.h>
#include <string.h>

#include "ggml.h"
#include "gguf.h"

int main(int argc, char** argv) {
    if (argc != 2) return 1;
    char name[200] = {0};
    memset(name, 'n', sizeof name - 1);

    // Exactly the room for two tensors, by the program's own idea of their size.
    struct ggml_context* context =
        ggml_init((struct ggml_init_params){.mem_size = 2 * (sizeof(struct ggml_tensor) + 32 + 16)});
    struct ggml_tensor* first = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);
    first->extra = name;
    struct ggml_tensor* second = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);
    ggml_set_name(first, name);
    ggml_set_name(second, name);
    memset(first->data, 0, 4 * sizeof(float));

    struct gguf_context* written = gguf_init_empty();
    gguf_add_tensor(written, first);
    if (!gguf_write_to_file(written, argv[1], false)) return 1;
    struct ggml_context* loaded = NULL;
    if (gguf_init_from_file(argv[1], (struct gguf_init_params){.ctx = &loaded}) == NULL) return 1;

    printf("%zu %zu %d %zu\n", ggml_tensor_overhead(), strlen(first->name), first->extra == name && !second->extra,
           strlen(ggml_get_tensor(loaded, second->name)->name));
    return 0;
}
