// Preloaded by the tests to list the memory that a program takes and returns. malloc's own calls do not come here.

#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void* mmap(void* addr, size_t len, int prot, int flags, int fd, off_t offset) {
    if ((flags & MAP_ANONYMOUS) != 0) fprintf(stderr, "\nmmap %zu\n", len);
    return mmap64(addr, len, prot, flags, fd, offset);
}

int munmap(void* addr, size_t len) {
    fprintf(stderr, "\nmunmap %zu\n", len);
    return (int)syscall(SYS_munmap, addr, len);
}
