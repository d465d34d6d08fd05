#include "kernel_check.h"
#include "support/image_cases.h"

namespace tenon::testing {
namespace {

TEST(CpuConvolution, OfImages) {
    check_kernels(40, float_tolerance, cases::conv_2d);
}

TEST(CpuConvolution, OfVolumes) {
    check_kernels(20, float_tolerance, cases::conv_3d);
}

TEST(CpuConvolution, TransposedOfSignals) {
    check_kernels(30, float_tolerance, cases::conv_transpose_1d);
}

TEST(CpuConvolution, TransposedOfImages) {
    check_kernels(30, float_tolerance, cases::conv_transpose_2d);
}

TEST(CpuConvolution, PatchesAsRows) {
    check_kernels(45, 0, cases::im2col);
}

TEST(CpuConvolution, OfEachChannel) {
    check_kernels(40, float_tolerance, cases::depthwise_conv_2d);
}

}  // namespace
}  // namespace tenon::testing
