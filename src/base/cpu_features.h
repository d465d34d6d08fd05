#pragma once

namespace tenon {

/// What the processor has and the operating system has enabled.
struct CpuFeatures {
    bool amd = false;
    bool sse3 = false;
    bool ssse3 = false;
    bool avx = false;
    bool avx2 = false;
    bool fma = false;
    bool f16c = false;
    bool bmi2 = false;
    bool avx_vnni = false;
    /// The F, BW, DQ and VL subsets together.
    bool avx512 = false;
    bool avx512_vbmi = false;
    bool avx512_vnni = false;
    bool avx512_bf16 = false;
    bool neon = false;
    bool dotprod = false;
    bool i8mm = false;
};

const CpuFeatures& cpu_features();
const char* cpu_model_name();

}  // namespace tenon
