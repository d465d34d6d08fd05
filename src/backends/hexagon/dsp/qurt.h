#pragma once

#include <stddef.h>

#include <cstdint>

#include "backends/hexagon/wire/fastrpc.h"

// All that the DSP's library imports and exports. On a device, QuRT and FastRPC supply the imports; under qemu,
// emulator/ does.

struct QurtThreadAttributes {
    char name[16];
    uint8_t partition;
    uint8_t profiling_id;
    uint16_t priority;
    uint8_t flags;
    uint8_t bus_priority;
    uint16_t timetest_id;
    uint32_t stack_size;
    void* stack;
    uint16_t detach_state;
};

inline constexpr int qurt_flush_and_invalidate_all = 4;
inline constexpr int qurt_data_cache = 1;

#pragma GCC visibility push(default)
extern "C" {

void* memalign(size_t alignment, size_t size);
void free(void* memory);

int HAP_mmap_get(int descriptor, void** address, uint64_t* physical_address);
int HAP_mmap_put(int descriptor);
int qurt_mem_cache_clean(uintptr_t address, size_t size, int operation, int cache);

/// Bits 8 to 15 count the units of 128 bytes.
int qurt_hvx_get_units();
unsigned qurt_thread_get_id();
int qurt_thread_get_priority(unsigned thread);
int qurt_thread_create(unsigned* thread, QurtThreadAttributes* attributes, void (*entry)(void*), void* argument);
void qurt_thread_exit(int status);
int qurt_thread_join(unsigned thread, int* status);
int qurt_futex_wait(void* word, int value);
int qurt_futex_wake(void* word, int count);

int tenon_skel_handle_invoke(uint64_t handle, uint32_t scalars, tenon::hexagon::wire::Argument* arguments);
}
#pragma GCC visibility pop
