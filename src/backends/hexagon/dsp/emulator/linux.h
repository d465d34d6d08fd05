#pragma once

#include <stddef.h>

#include <cstdint>

// Linux's system calls, which qemu-hexagon passes on to the host.
namespace tenon::hexagon::emulator {

enum class SystemCall : long {
    close = 57,
    write = 64,
    exit = 93,
    exit_group = 94,
    futex = 98,
    recvmsg = 212,
    munmap = 215,
    clone = 220,
    mmap2 = 222,
};

/// Failures are small negative numbers.
template <class... Arguments>
long call(SystemCall which, Arguments... arguments) {
    const long words[6] = {(long)arguments...};
    register long r0 asm("r0") = words[0];
    register long r1 asm("r1") = words[1];
    register long r2 asm("r2") = words[2];
    register long r3 asm("r3") = words[3];
    register long r4 asm("r4") = words[4];
    register long r5 asm("r5") = words[5];
    register long r6 asm("r6") = static_cast<long>(which);
    asm volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
    return r0;
}

/// Maps a file, or fresh memory if `file` is -1. Null on failure.
inline char* map(size_t size, int file) {
    constexpr int read_and_write = 3;
    constexpr int shared = 1;
    constexpr int private_and_anonymous = 0x22;
    const long address =
        call(SystemCall::mmap2, 0, size, read_and_write, file < 0 ? private_and_anonymous : shared, file);
    return address < 0 && address > -4096 ? nullptr : reinterpret_cast<char*>(address);
}

}  // namespace tenon::hexagon::emulator
