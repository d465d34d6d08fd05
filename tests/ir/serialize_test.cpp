#include "ir/serialize.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/error_of.h"
#include "ir/ops.h"

namespace tenon::ir {
namespace {

using ::testing::HasSubstr;

/// Two sums in one large buffer, and then an all-reduce of their results.
Program two_sums() {
    Program program;
    program.buffers = {{1 << 20, Storage::external}};
    const Layout layout = Layout::dense({Type::f32, {4, 2, 1, 1}});
    for (const int64_t offset : {0, 64, 4128, 4144, 8192, 9000}) program.tensors.push_back({layout, 0, offset});
    const auto add = [&](Operation operation, TensorId left, TensorId right, TensorId output, int16_t device) -> Op& {
        Op& op = program.ops.emplace_back(Op{operation});
        op.inputs[0] = left;
        op.inputs[1] = right;
        op.output = output;
        op.device = device;
        return op;
    };
    add(Operation::of(Add{}), 0, 0, 1, 0);
    add(Operation::of(Add{}), 2, 3, 4, 1);
    add(Operation::of(Copy{layout}), 1, none, 0, 0).transfer = Transfer::all_reduce;
    add(Operation::of(Copy{layout}), 4, none, 5, 1).transfer = Transfer::all_reduce;
    program.ops[2].step_size = 2;
    return program;
}

TEST(Serialize, AProgramComesBackAsItWas) {
    EXPECT_TRUE(deserialize(serialize(two_sums())) == two_sums());
}

TEST(Serialize, RefusesAnotherVersionAndEveryTruncation) {
    Bytes bytes = serialize(two_sums());
    for (size_t size = 0; size < bytes.size(); ++size)
        ASSERT_THAT(error_of([&] { deserialize(std::span(bytes).first(size)); }), HasSubstr("invalid program")) << size;
    bytes[4] = std::byte{200};
    EXPECT_THAT(error_of([&] { deserialize(bytes); }), HasSubstr("has version 200"));
}

TEST(Serialize, VerifiesWhatArrives) {
    Program program = two_sums();
    program.tensors[4].offset = 1 << 20;
    EXPECT_THAT(error_of([&] { deserialize(serialize(program)); }), HasSubstr("tensor 4: f32[4, 2] ends at byte"));
    program = two_sums();
    program.tensors[5].shape[1] = 1;
    EXPECT_THAT(error_of([&] { deserialize(serialize(program)); }), HasSubstr("have different results"));
}

TEST(Serialize, AnExcerptKeepsPlacesAlignmentsAndOverlaps) {
    const Program program = two_sums();
    const Excerpt excerpt = excerpt_of(program, program.step_at(1));
    const std::vector<Tensor>& tensors = excerpt.program.tensors;
    ASSERT_EQ(tensors.size(), 3);
    for (size_t id = 0; id < tensors.size(); ++id) {
        EXPECT_EQ(excerpt.sources[tensors[id].buffer].offset + tensors[id].offset, program.tensors[id + 2].offset);
        EXPECT_EQ(tensors[id].offset % 256, program.tensors[id + 2].offset % 256);
    }
    EXPECT_EQ(tensors[0].buffer, tensors[1].buffer);
    EXPECT_NE(tensors[0].buffer, tensors[2].buffer);
    EXPECT_TRUE(deserialize(serialize(excerpt.program)) == excerpt.program);
}

}  // namespace
}  // namespace tenon::ir
