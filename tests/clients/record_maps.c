// Preloaded by the tests to learn, from the kernel, which files a process has mapped when it starts and when it ends.

#include <stdio.h>
#include <stdlib.h>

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
