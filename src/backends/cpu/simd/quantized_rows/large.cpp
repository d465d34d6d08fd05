#include "backends/cpu/simd/quantized_rows.h"

namespace tenon::cpu::TENON_ISA {

template MultiplyRows quantized_multiply_rows<UnpackQ2K>();
template MultiplyRows quantized_multiply_rows<UnpackQ3K>();
template MultiplyRows quantized_multiply_rows<UnpackWithMins<BlockQ4K, 4>>();
template MultiplyRows quantized_multiply_rows<UnpackWithMins<BlockQ5K, 5>>();
template MultiplyRows quantized_multiply_rows<UnpackQ6K>();
template MultiplyRows quantized_multiply_rows<UnpackIq4Xs>();

}  // namespace tenon::cpu::TENON_ISA
