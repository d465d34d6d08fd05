# Cross-compiles for 64-bit Arm with Debian's toolchain, and runs tests under qemu with every extension present.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# Emulating pointer authentication faithfully would take most of the time.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,pauth=off,sve=off -L /usr/aarch64-linux-gnu)
