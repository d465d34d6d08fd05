#include <gtest/gtest.h>

#include "steps.h"

namespace tenon::testing {
namespace {

/// Sorts five rows of 300, and reads a window of the result.
int32_t needed_for(const ir::Layout& window, int64_t first, bool descending = true, bool is_kept = false) {
    Trial trial(1);
    const ir::TensorId order = trial.apply(ir::Argsort{descending}, {trial.tensor(Type::f32, {300, 5, 1, 1})});
    if (is_kept) trial.keep(order);
    trial.keep(trial.apply(ir::Copy{{Type::i32, window.shape}}, {trial.view(order, window, 4 * first)}));
    EXPECT_EQ(trial.run(cpu::device(), {.fused = true}), trial.expected());
    return trial.compiled(cpu::device(), true).ops.front().operation.as<ir::Argsort>().needed;
}

ir::Layout window(int64_t length, int64_t rows, int64_t stride) {
    return {{Type::i32, {length, rows, 1, 1}}, {4, 4 * stride, 4 * stride * rows, 4 * stride * rows}};
}

TEST(Fusion, ASortStopsAfterTheIndicesThatAreRead) {
    EXPECT_EQ(needed_for(window(8, 5, 300), 0), 8);
    EXPECT_EQ(needed_for(window(40, 2, 600), 300, false), 40);
}

TEST(Fusion, ASortIsWholeIfMoreThanTheStartsOfItsRowsCanBeSeen) {
    EXPECT_EQ(needed_for(window(8, 5, 300), 0, true, true), 0);
    EXPECT_EQ(needed_for(window(8, 5, 300), 3), 0);
    EXPECT_EQ(needed_for(window(8, 5, 100), 0), 0);
    EXPECT_EQ(needed_for(window(600, 2, 600), 0), 0);
}

}  // namespace
}  // namespace tenon::testing
