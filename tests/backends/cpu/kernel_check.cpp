#include "kernel_check.h"

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/ops/ops.h"
#include "base/format.h"

namespace tenon::testing {
namespace {

std::string describe_trial(int seed, const ir::Program& program) {
    std::string text = format("seed {}:", seed);
    for (const ir::Op& op : program.ops) {
        text += format(" {}", ir::info(op.operation.id()).name);
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) text += " " + describe(program.tensors[input]);
        }
    }
    return text;
}

}  // namespace

void check_kernels(int count, double tolerance, const std::function<void(Trial&)>& build) {
    for (int seed = 0; seed < count; ++seed) {
        Trial trial(seed);
        build(trial);
        SCOPED_TRACE(describe_trial(seed, trial.program()));
        const Values expected = trial.expected();
        for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
            SCOPED_TRACE(kernels.name);
            const auto device = cpu::make_device(kernels);
            const ir::Program program = trial.compiled(*device, true);
            for (size_t op = 0; op < program.ops.size(); op += program.ops[op].step_size) {
                ASSERT_TRUE(cpu::has_kernel({program, program.step_at(op), kernels})) << "op " << op;
            }
            const Values actual = trial.run(*device, {.threads = 1, .fused = true});
            ASSERT_LE(relative_error(actual, expected), tolerance);
            ASSERT_TRUE(same_bits(actual, trial.run(*device, {.threads = 3, .fused = true})));
        }
    }
}

ir::Shape random_shape(Trial& trial) {
    const auto length =
        trial.one_of<int64_t>({trial.number(1, 15), trial.number(16, 150), 64, trial.number(600, 1100)});
    return {length, trial.number(1, 20), trial.number(1, 4), trial.number(1, 3)};
}

}  // namespace tenon::testing
