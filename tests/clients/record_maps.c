// Preloaded by the tests to learn, from the kernel, which files a process has mapped when it starts and when it ends.

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor, destructor)) static void record_maps(void) {
    const char* path = getenv("MAPS_RECORD");
    FILE* record = path != NULL ? fopen(path, "a") : NULL;
    if (record == NULL) return;
    FILE* maps = fopen("/proc/self/maps", "r");
    if (maps != NULL) {
        for (int c; (c = fgetc(maps)) != EOF;) fputc(c, record);
        fclose(maps);
    }
    fclose(record);
}

static int busy_threads(void) {
    glob_t threads;
    if (glob("/proc/self/task/*/stat", 0, NULL, &threads) != 0) return 0;
    int busy = 0;
    for (size_t i = 0; i < threads.gl_pathc; ++i) {
        FILE* status = fopen(threads.gl_pathv[i], "r");
        if (status == NULL) continue;
        char state = 0;
        if (fscanf(status, "%*d (%*[^)]) %c", &state) == 1 && (state == 'R' || state == 'D')) ++busy;
        fclose(status);
    }
    globfree(&threads);
    return busy;
}

// llama.cpp prints from a thread that it does not wait for, so on a busy machine it can lose the end of its output,
// on stock ggml too.
__attribute__((destructor)) static void let_other_threads_finish(void) {
    for (int waits = 0; waits < 1000 && busy_threads() > 1; ++waits) usleep(2000);
}
