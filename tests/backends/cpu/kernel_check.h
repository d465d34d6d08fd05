#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "backends/cpu/kernels.h"
#include "support/cases.h"

namespace tenon::testing {

/// Limits on relative_error. Rounding floats leaves about 1e-14; rounding activations to BF16, about 3e-6 in each
/// product, and to 8 bits, about 3e-5.
inline constexpr double float_tolerance = 1e-11;
inline constexpr double bf16_tolerance = 5e-5;
inline constexpr double quantized_tolerance = 5e-4;

std::vector<Type> weight_types();

/// Trial::code_depth for those kernels, with such weights.
int code_depth(const cpu::Kernels& kernels, Type weights);

/// Builds `count` seeded trials. With each instruction set that this processor has, every step must run on a kernel of
/// the CPU's own, agree with the reference back end, and give the same bits on one thread as on three.
/// cases::exact_activations are exact for products with `weights`.
void check_kernels(int count, double tolerance, const std::function<void(Trial&)>& build, Type weights = Type::f32);

}  // namespace tenon::testing
