#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuRecurrent, ConvolvesEachChannel) {
    check_kernels(30, float_tolerance, cases::ssm_conv);
}

TEST(CpuRecurrent, GatedDeltaRuleWithSlowAndSuddenDecay) {
    check_kernels(60, float_tolerance, cases::gated_delta_net);
}

}  // namespace
}  // namespace tenon::testing
