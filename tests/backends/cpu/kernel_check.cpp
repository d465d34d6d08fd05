#include "kernel_check.h"

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/ops/ops.h"

namespace tenon::testing {

std::vector<Type> weight_types() {
    std::vector<Type> types;
    for (const TypeInfo& type : all_types()) {
        if (holds_floats(type.type)) types.push_back(type.type);
    }
    return types;
}

int code_depth(const cpu::Kernels& kernels, Type weights) {
    if (!std::string_view(kernels.name).ends_with("zen")) return 127;
    switch (weights) {
        case Type::q3_k: return 121;
        case Type::q4_k: return 113;
        case Type::q5_k:
        case Type::iq3_s: return 97;
        default: return 127;
    }
}

void check_kernels(int count, double tolerance, const std::function<void(Trial&)>& build, Type weights) {
    for (int seed = 0; seed < count; ++seed) {
        Trial trial(seed, 0);
        Values expected;
        for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
            if (trial.code_depth() != code_depth(kernels, weights)) {
                trial = Trial(seed, code_depth(kernels, weights));
                build(trial);
                expected = trial.expected();
            }
            SCOPED_TRACE(trial.description());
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

}  // namespace tenon::testing
