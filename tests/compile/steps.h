#pragma once

#include <string>

#include "backends/cpu/device.h"
#include "support/trial.h"

namespace tenon::testing {

/// The fused steps, as op names joined by '+'.
inline std::string steps_of(const Trial& trial, const device::Device& device = cpu::device()) {
    const ir::Program program = trial.compiled(device, true);
    std::string text;
    for (size_t first = 0; first < program.ops.size(); first += program.ops[first].step_size) {
        for (const ir::Op& op : program.step_at(first)) {
            text += &op != &program.ops[first] ? "+" : text.empty() ? "" : " ";
            text += ir::info(op.operation.id()).name;
        }
    }
    return text;
}

}  // namespace tenon::testing
