#include "backends/cpu/simd/quantized_rows.h"

namespace tenon::cpu::TENON_ISA {

template MultiplyRows quantized_multiply_rows<UnpackFourBits<BlockQ4_0, false>>();
template MultiplyRows quantized_multiply_rows<UnpackFourBits<BlockQ4_1, true>>();
template MultiplyRows quantized_multiply_rows<UnpackNibbles<BlockQ5_0, 5, false>>();
template MultiplyRows quantized_multiply_rows<UnpackNibbles<BlockQ5_1, 5, true>>();
template MultiplyRows quantized_multiply_rows<UnpackQ8_0>();
template MultiplyRows quantized_multiply_rows<UnpackIq4Nl>();
template MultiplyRows quantized_multiply_rows<UnpackMxfp4>();
template MultiplyRows quantized_multiply_rows<UnpackNvfp4>();
template MultiplyRows quantized_multiply_rows<UnpackAny>();

}  // namespace tenon::cpu::TENON_ISA
