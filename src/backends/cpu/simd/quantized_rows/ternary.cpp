#include "backends/cpu/simd/quantized_rows.h"

namespace tenon::cpu::TENON_ISA {

template MultiplyRows quantized_multiply_rows<UnpackTq1_0>();
template MultiplyRows quantized_multiply_rows<UnpackTq2_0>();
template MultiplyRows quantized_multiply_rows<UnpackQ1_0>();
template MultiplyRows quantized_multiply_rows<UnpackQ2_0>();

}  // namespace tenon::cpu::TENON_ISA
