#include "backends/cpu/instruction_sets.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/log.h"

namespace tenon::cpu {

// Each of these is simd/table.cpp, simd/bf16/ or simd/zen/, compiled with the flags in cmake/instruction_sets.cmake.
// clang-format off
namespace portable { Kernels kernels(); }
namespace avx2 { Kernels kernels(); }
namespace avx_vnni { Kernels kernels(); }
namespace avx512 { Kernels kernels(); }
namespace avx512_vnni { Kernels kernels(); }
namespace avx512_bf16 { Kernels kernels(); }
namespace avx512_zen { Kernels kernels(); }
namespace dotprod { Kernels kernels(); }
namespace i8mm { Kernels kernels(); }
// clang-format on

namespace {

std::vector<Kernels> find_runnable() {
    std::vector<Kernels> tables;
#ifdef TENON_HAS_PORTABLE
    tables.push_back(portable::kernels());
#endif
    [[maybe_unused]] const CpuFeatures& cpu = cpu_features();
    [[maybe_unused]] const bool has_avx2 = cpu.avx2 && cpu.fma && cpu.f16c && cpu.bmi2;
#ifdef TENON_HAS_AVX2
    if (has_avx2) tables.push_back(avx2::kernels());
#endif
#ifdef TENON_HAS_AVX_VNNI
    if (has_avx2 && cpu.avx_vnni) tables.push_back(avx_vnni::kernels());
#endif
#ifdef TENON_HAS_AVX512
    if (has_avx2 && cpu.avx512) tables.push_back(avx512::kernels());
#endif
#ifdef TENON_HAS_AVX512_VNNI
    if (has_avx2 && cpu.avx512_vnni) tables.push_back(avx512_vnni::kernels());
#endif
#ifdef TENON_HAS_AVX512_BF16
    if (has_avx2 && cpu.avx512_vnni && cpu.avx512_bf16) tables.push_back(avx512_bf16::kernels());
#endif
#ifdef TENON_HAS_AVX512_ZEN
    if (has_avx2 && cpu.avx512_vnni && cpu.avx512_bf16 && cpu.avx512_vbmi && cpu.amd)
        tables.push_back(avx512_zen::kernels());
#endif
#ifdef TENON_HAS_DOTPROD
    if (cpu.dotprod) tables.push_back(dotprod::kernels());
#endif
#ifdef TENON_HAS_I8MM
    if (cpu.dotprod && cpu.i8mm) tables.push_back(i8mm::kernels());
#endif
    require(!tables.empty(), "this build has only the kernels for another processor; run make to get them all");
    return tables;
}

const Kernels& choose() {
    const Kernels& best = runnable_kernels().back();
    const char* wanted = std::getenv("TENON_CPU");
    if (wanted == nullptr || *wanted == '\0') return best;
    std::string names;
    for (const Kernels& table : runnable_kernels()) {
        if (std::string_view(table.name) == wanted) return table;
        names += (names.empty() ? "" : ", ") + std::string(table.name);
    }
    log(LogLevel::warning, "TENON_CPU={} is not among this processor's kernels ({}); using {}", wanted, names,
        best.name);
    return best;
}

}  // namespace

std::span<const Kernels> runnable_kernels() {
    static const auto* const tables = new std::vector(find_runnable());
    return *tables;
}

const Kernels& chosen_kernels() {
    static const Kernels& chosen = choose();
    return chosen;
}

}  // namespace tenon::cpu
