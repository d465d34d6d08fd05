#include "base/cpu_features.h"

#include <fstream>

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace tenon {
namespace {

CpuFeatures detect() {
    CpuFeatures cpu;
#if defined(__x86_64__)
    // A client's constructors may ask before the compiler's own have run.
    __builtin_cpu_init();
    cpu.amd = __builtin_cpu_is("amd");
    cpu.sse3 = __builtin_cpu_supports("sse3");
    cpu.ssse3 = __builtin_cpu_supports("ssse3");
    cpu.bmi2 = __builtin_cpu_supports("bmi2");
    cpu.avx = __builtin_cpu_supports("avx");
    cpu.fma = __builtin_cpu_supports("fma");
    cpu.f16c = __builtin_cpu_supports("f16c");
    cpu.avx2 = __builtin_cpu_supports("avx2");
    cpu.avx_vnni = __builtin_cpu_supports("avxvnni");
    cpu.avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    cpu.avx512_vbmi = cpu.avx512 && __builtin_cpu_supports("avx512vbmi");
    cpu.avx512_vnni = cpu.avx512 && __builtin_cpu_supports("avx512vnni");
    cpu.avx512_bf16 = cpu.avx512 && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
    cpu.neon = true;
    cpu.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    cpu.i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
    return cpu;
}

std::string read_model_name() {
    constexpr std::string_view key = "model name\t: ";
    std::ifstream listing("/proc/cpuinfo");
    for (std::string line; std::getline(listing, line);) {
        if (line.starts_with(key)) return line.substr(key.size());
    }
    return "CPU";
}

}  // namespace

const CpuFeatures& cpu_features() {
    static const CpuFeatures features = detect();
    return features;
}

const char* cpu_model_name() {
    static const auto* const name = new std::string(read_model_name());
    return name->c_str();
}

}  // namespace tenon
