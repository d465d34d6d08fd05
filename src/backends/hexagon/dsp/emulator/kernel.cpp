// QuRT's memory and threads, made of Linux's.

#include "backends/hexagon/dsp/emulator/linux.h"
#include "backends/hexagon/dsp/qurt.h"

using namespace tenon::hexagon::emulator;

namespace {

constexpr int vector_units = 4;
constexpr int futex_wait = 0;
constexpr int futex_wake = 1;

/// Lies just before each allocation.
struct Mapping {
    char* start;
    size_t size;
};

}  // namespace

void* memalign(size_t alignment, size_t size) {
    char* const start = map(alignment + size, -1);
    if (start == nullptr) return nullptr;
    reinterpret_cast<Mapping*>(start + alignment)[-1] = {start, alignment + size};
    return start + alignment;
}

void free(void* memory) {
    if (memory == nullptr) return;
    const Mapping mapping = static_cast<Mapping*>(memory)[-1];
    call(SystemCall::munmap, mapping.start, mapping.size);
}

int qurt_mem_cache_clean(uintptr_t /*address*/, size_t /*size*/, int /*operation*/, int /*cache*/) {
    return 0;
}

int qurt_hvx_get_units() {
    return vector_units << 8;
}

unsigned qurt_thread_get_id() {
    return 0;
}

int qurt_thread_get_priority(unsigned /*thread*/) {
    return 0;
}

// A thread is named by the lowest word of its stack, which Linux clears when the thread has ended.
int qurt_thread_create(unsigned* thread, QurtThreadAttributes* attributes, void (*entry)(void*), void* argument) {
    // CLONE_VM, _FS, _FILES, _SIGHAND, _THREAD, _SYSVSEM and _CHILD_CLEARTID.
    constexpr long flags = 0x250f00;
    auto* const running = static_cast<int*>(attributes->stack);
    *running = 1;
    *thread = reinterpret_cast<uintptr_t>(running);

    register long r0 asm("r0") = flags;
    register char* r1 asm("r1") = static_cast<char*>(attributes->stack) + attributes->stack_size;
    // Architectures differ in which of these two is the word to clear. The other is ignored.
    register int* r3 asm("r3") = running;
    register int* r4 asm("r4") = running;
    register long r6 asm("r6") = static_cast<long>(SystemCall::clone);
    // The new thread has no frame to return to, so it goes straight to its entry.
    asm volatile(
        "trap0(#1)\n"
        "p0 = cmp.eq(r0, #0)\n"
        "if (!p0) jump 1f\n"
        "r0 = %[argument]\n"
        "callr %[entry]\n"
        "1:"
        : "+&r"(r0)
        : "r"(r1), "r"(r3), "r"(r4), "r"(r6), [entry] "r"(entry), [argument] "r"(argument)
        : "p0", "memory");
    return r0 < 0 ? -1 : 0;
}

void qurt_thread_exit(int status) {
    call(SystemCall::exit, status);
}

int qurt_thread_join(unsigned thread, int* /*status*/) {
    auto* const running = reinterpret_cast<int*>(thread);
    while (__atomic_load_n(running, __ATOMIC_SEQ_CST) != 0) qurt_futex_wait(running, 1);
    return 0;
}

int qurt_futex_wait(void* word, int value) {
    return call(SystemCall::futex, word, futex_wait, value);
}

int qurt_futex_wake(void* word, int count) {
    return call(SystemCall::futex, word, futex_wake, count);
}
