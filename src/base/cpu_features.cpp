#include "base/cpu_features.h"

#include <array>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tenon {
namespace {

#if defined(__x86_64__)

struct Leaf {
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(uint32_t leaf, uint32_t subleaf = 0) {
    Leaf result;
    __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

bool bit(uint32_t word, int index) {
    return ((word >> index) & 1) != 0;
}

uint32_t registers_saved_by_os() {
    if (!bit(cpuid(1).ecx, 27)) return 0;
    uint32_t low = 0;
    uint32_t high = 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

std::string brand() {
    const std::array<Leaf, 4> text{cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), Leaf{}};
    const std::string padded = reinterpret_cast<const char*>(text.data());
    const size_t first = padded.find_first_not_of(' ');
    return first == std::string::npos ? "x86-64" : padded.substr(first, padded.find_last_not_of(' ') + 1 - first);
}

CpuFeatures detect() {
    const uint32_t saved = registers_saved_by_os();
    const Leaf basic = cpuid(1);
    const Leaf extended = cpuid(7);
    const Leaf newer = extended.eax >= 1 ? cpuid(7, 1) : Leaf{};

    CpuFeatures cpu;
    cpu.model = brand();
    cpu.sse3 = bit(basic.ecx, 0);
    cpu.ssse3 = bit(basic.ecx, 9);
    cpu.bmi2 = bit(extended.ebx, 8);
    cpu.avx = (saved & 0x06) == 0x06 && bit(basic.ecx, 28);
    cpu.fma = cpu.avx && bit(basic.ecx, 12);
    cpu.f16c = cpu.avx && bit(basic.ecx, 29);
    cpu.avx2 = cpu.avx && bit(extended.ebx, 5);
    cpu.avx_vnni = cpu.avx2 && bit(newer.eax, 4);
    cpu.avx512 = (saved & 0xe6) == 0xe6 && bit(extended.ebx, 16) && bit(extended.ebx, 17) && bit(extended.ebx, 30) &&
                 bit(extended.ebx, 31);
    cpu.avx512_vbmi = cpu.avx512 && bit(extended.ecx, 1);
    cpu.avx512_vnni = cpu.avx512 && bit(extended.ecx, 11);
    cpu.avx512_bf16 = cpu.avx512 && bit(newer.eax, 5);
    return cpu;
}

#else

CpuFeatures detect() {
    CpuFeatures cpu;
    cpu.model = "CPU";
#if defined(__aarch64__)
    cpu.model = "AArch64";
    cpu.neon = true;
    cpu.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    cpu.i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
    return cpu;
}

#endif

}  // namespace

const CpuFeatures& cpu_features() {
    static const auto* const features = new CpuFeatures(detect());
    return *features;
}

}  // namespace tenon
