#include "ir/verify.h"

#include <gtest/gtest.h>

#include <bit>

#include "ir/error_of.h"
#include "ir/ops.h"

namespace tenon::ir {
namespace {

/// Tensor 2 = rms_norm(tensor 0) * tensor 0, as one step whose intermediate, tensor 1, has no bytes.
Program scaled_norm() {
    Program program;
    program.buffers = {{64, Storage::external}, {0, Storage::elided}};
    const Layout layout = Layout::dense({Type::f32, {4, 2, 1, 1}});
    program.tensors = {{layout, 0, 0}, {layout, 1, 0}, {layout, 0, 32}};
    program.ops.resize(2);
    Op& norm = program.ops[0];
    norm.operation = Operation::of(RmsNorm{1e-5f});
    norm.inputs[0] = 0;
    norm.output = 1;
    norm.step_size = 2;
    norm.fusion = Fusion::scaled_norm;
    Op& mul = program.ops[1];
    mul.operation = Operation::of(Mul{});
    mul.inputs[0] = 1;
    mul.inputs[1] = 0;
    mul.output = 2;
    return program;
}

TEST(Verify, AcceptsSoundPrograms) {
    EXPECT_NO_THROW(verify(Program{}));
    Program program = scaled_norm();
    EXPECT_NO_THROW(verify(program));
    // An empty view may start anywhere.
    program.tensors.push_back({Layout::dense({Type::f32, {4, 0, 1, 1}}), 0, 1000});
    EXPECT_NO_THROW(verify(program));
}

TEST(Verify, NamesEachKindOfFault) {
    struct Fault {
        void (*make)(Program&);
        const char* message;
    };
    const Fault faults[] = {
        {[](Program& p) { p.buffers[0].size = -1; }, "buffer 0: its size is -1"},
        {[](Program& p) { p.tensors[2].buffer = 2; }, "tensor 2: there is no buffer 2"},
        {[](Program& p) { p.tensors[0].type = static_cast<Type>(4); }, "tensor 0: there is no type 4"},
        {[](Program& p) { p.tensors[0].type = Type::q4_0; }, "tensor 0: rows of q4_0[4, 2] are not whole blocks"},
        {[](Program& p) { p.tensors[0].shape[1] = -2; }, "tensor 0: f32[4, -2] has a negative length"},
        {[](Program& p) { p.tensors[0].strides[1] = -16; }, "tensor 0: f32[4, 2] has the stride -16"},
        {[](Program& p) { p.tensors[0].offset = -4; }, "tensor 0: f32[4, 2] starts at byte -4"},
        {[](Program& p) { p.tensors[2].offset = 36; }, "tensor 2: f32[4, 2] ends at byte 68 of buffer 0, which has 64"},
        {[](Program& p) { p.tensors[0].strides[0] = INT64_MAX / 2; }, "tensor 0: a size overflows 64 bits"},
        {[](Program& p) { p.tensors[1].shape.fill(1 << 16); }, "tensor 1: a size overflows 64 bits"},
        {[](Program& p) { p.ops[1].inputs[1] = 3; }, "op 1: there is no tensor 3"},
        {[](Program& p) { p.ops[1].output = none; }, "op 1: there is no tensor -1"},
        {[](Program& p) { p.ops[0].scratch = -7; }, "op 0: there is no tensor -7"},
        {[](Program& p) {
             p.ops[1].operation = std::bit_cast<Operation>(std::array<uint16_t, sizeof(Operation) / 2>{999});
         },
         "op 1: there is no operation 999"},
        {[](Program& p) { p.ops[1].inputs[1] = none; }, "op 1: mul: input 1 is missing"},
        {[](Program& p) { p.tensors[2].shape[1] = 1; }, "op 1: mul gives f32[4, 2], but its output is f32[4]"},
        {[](Program& p) { p.ops[0].step_size = 0; }, "op 0: its step has 0 ops, with 2 left in the program"},
        {[](Program& p) { p.ops[0].step_size = 3; }, "op 0: its step has 3 ops, with 2 left in the program"},
        {[](Program& p) { p.ops[0].fusion = Fusion::unfused; }, "op 0: its step has 2 ops but is not fused"},
        {[](Program& p) { p.ops[0].step_size = 1; }, "op 0: its step ends in the elided tensor 1"},
        {[](Program& p) { p.ops[0].inputs[0] = 1; }, "op 0: its step reads the elided tensor 1 without making it"},
    };
    for (const Fault& fault : faults) {
        Program program = scaled_norm();
        fault.make(program);
        EXPECT_EQ(error_of([&] { verify(program); }), std::string("invalid program: ") + fault.message);
    }
}

}  // namespace
}  // namespace tenon::ir
