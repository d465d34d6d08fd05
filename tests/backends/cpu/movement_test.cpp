#include "backends/cpu/device.h"
#include "base/error.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuMovement, CopiesConvertAndReshape) {
    check_kernels(100, 0, cases::converting_copy);
}

TEST(CpuMovement, CopiesTranspose) {
    check_kernels(60, 0, cases::transposing_copy);
}

TEST(CpuMovement, ConcatenatesAlongEachAxis) {
    check_kernels(40, 0, cases::concat);
}

TEST(CpuMovement, GetsRows) {
    check_kernels(40, 0, cases::get_rows);
}

TEST(CpuMovement, SetsRowsAndLeavesTheOthers) {
    check_kernels(40, 0, cases::set_rows);
}

TEST(CpuMovement, AnIndexOutOfRangeIsAnErrorOnAnyThread) {
    Trial trial(1);
    Values indices(4000);
    indices.back() = 5;
    trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {64, 5, 1, 1}),
                                           trial.tensor(Type::i32, {4000, 1, 1, 1}, indices, Spacing::dense)}));
    for (const int threads : {1, 4}) EXPECT_THROW(trial.run(cpu::device(), {.threads = threads}), Error);
}

}  // namespace
}  // namespace tenon::testing
