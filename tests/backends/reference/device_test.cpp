#include "backends/reference/device.h"

#include <gtest/gtest.h>

#include "ir/ops.h"
#include "ir/verify.h"

namespace tenon::reference {
namespace {

/// Doubles a number in place, calls function 7 of the host, and doubles the number again.
class ReferenceDevice : public testing::Test {
protected:
    ReferenceDevice() {
        const ir::Layout scalar = ir::Layout::dense({Type::f32, {1, 1, 1, 1}});
        ir::Program program{{}, {{scalar, 0, 0}}, {{sizeof number, ir::Storage::external}}};
        const ir::Operation doubling = ir::Operation::of(ir::Scale{2, 0});
        for (const ir::Operation& operation : {doubling, ir::Operation::of(ir::HostCall{7, 0, scalar}), doubling}) {
            ir::Op& op = program.ops.emplace_back();
            op.operation = operation;
            op.inputs[0] = op.output = 0;
        }
        ir::verify(program);
        const std::array addresses{reinterpret_cast<std::byte*>(&number)};
        executable = device().open()->load(program, program.ops, addresses);
        options.host_call = [this](int function, int part, int parts) {
            EXPECT_EQ((std::array{function, part, parts}), (std::array{7, 0, 1}));
            number += 1;
        };
    }

    float number = 1;
    std::unique_ptr<device::Executable> executable;
    device::RunOptions options;
};

TEST_F(ReferenceDevice, RunsOpsAndHostCallsInOrderAgainAndAgain) {
    EXPECT_EQ(executable->run(options), device::Outcome::finished);
    EXPECT_EQ(number, 6);
    EXPECT_EQ(executable->run(options), device::Outcome::finished);
    EXPECT_EQ(number, 26);
}

TEST_F(ReferenceDevice, StopsBetweenOpsWhenAsked) {
    options.should_stop = [this] { return number == 3; };
    EXPECT_EQ(executable->run(options), device::Outcome::stopped);
    EXPECT_EQ(number, 3);
}

}  // namespace
}  // namespace tenon::reference
