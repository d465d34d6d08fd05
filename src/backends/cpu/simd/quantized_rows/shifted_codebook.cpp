#include "backends/cpu/simd/quantized_rows.h"

namespace tenon::cpu::TENON_ISA {

template MultiplyRows quantized_multiply_rows<UnpackIq1S>();
template MultiplyRows quantized_multiply_rows<UnpackIq1M>();

}  // namespace tenon::cpu::TENON_ISA
