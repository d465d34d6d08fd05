#include "backends/cpu/simd/quantized_rows.h"

namespace tenon::cpu::TENON_ISA {

template MultiplyRows quantized_multiply_rows<UnpackIq2Xxs>();
template MultiplyRows quantized_multiply_rows<UnpackIq2Xs>();
template MultiplyRows quantized_multiply_rows<UnpackIq2S>();
template MultiplyRows quantized_multiply_rows<UnpackIq3Xxs>();
template MultiplyRows quantized_multiply_rows<UnpackIq3S>();

}  // namespace tenon::cpu::TENON_ISA
