// Prints the default thread count, as it would be if every control group had the cpu.max that the argument names.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "ggml-cpu.h"

static const char* quota_file;

FILE* fopen64(const char* path, const char* mode) {
    FILE* (*real)(const char*, const char*) = (FILE * (*)(const char*, const char*)) dlsym(RTLD_NEXT, "fopen64");
    return real(quota_file != NULL && strstr(path, "/cpu.max") != NULL ? quota_file : path, mode);
}

int main(int count, char** arguments) {
    quota_file = arguments[count - 1];
    printf("%d\n", ggml_graph_plan(NULL, 0, NULL).n_threads);
    return 0;
}
