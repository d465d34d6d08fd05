#pragma once

#include <gtest/gtest.h>

#include "backends/cuda/device/shim_devices.h"
#include "support/trial.h"

namespace tenon::testing {

inline constexpr double exact = 1e-10;
/// For cuBLAS, which takes quantised weights and their activations as F16.
inline constexpr double halved = 1e-6;
inline constexpr double rounded = 5e-4;

inline void expect_agreement(const Trial& trial, double tolerance) {
    SCOPED_TRACE(trial.description());
    const Values rising = trial.run(*shim_device<0>(), {.fused = true});
    EXPECT_LE(relative_error(rising, trial.expected()), tolerance);
    EXPECT_TRUE(same_bits(rising, trial.run(*shim_device<1>(), {.fused = true})));
}

inline size_t steps_in(const Trial& trial) {
    const ir::Program program = trial.compiled(*shim_device<0>(), true);
    size_t steps = 0;
    for (size_t op = 0; op < program.ops.size(); op += program.ops[op].step_size) ++steps;
    return steps;
}

}  // namespace tenon::testing
