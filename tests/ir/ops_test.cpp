#include "ir/ops.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <vector>

#include "base/error.h"

namespace tenon::ir {
namespace {

Layout tensor(Type type, int64_t n0, int64_t n1 = 1, int64_t n2 = 1, int64_t n3 = 1) {
    return Layout::dense({type, {n0, n1, n2, n3}});
}

Layout f32(int64_t n0, int64_t n1 = 1, int64_t n2 = 1, int64_t n3 = 1) {
    return tensor(Type::f32, n0, n1, n2, n3);
}

Layout i32(int64_t n0, int64_t n1 = 1) {
    return tensor(Type::i32, n0, n1);
}

/// The result's type and shape, or the error.
std::string outcome_of(const Operation& operation, std::initializer_list<Layout> layouts, const char* first_name) {
    Inputs inputs;
    int count = 0;
    for (const Layout& layout : layouts) inputs.layouts[count++] = &layout;
    inputs.names[0] = first_name;
    try {
        return describe(info(operation.id()).result(operation, inputs));
    } catch (const Error& error) {
        return error.what();
    }
}

template <class Op>
std::string outcome(const Op& op, std::initializer_list<Layout> layouts, const char* first_name = nullptr) {
    return outcome_of(Operation::of(op), layouts, first_name);
}

void expect_all(std::initializer_list<std::pair<std::string, const char*>> rows) {
    for (const auto& [actual, expected] : rows) EXPECT_EQ(actual, expected);
}

TEST(OpTable, EveryOpHasItsOwnName) {
    std::set<std::string_view> names;
    for (OpId id = 0; id < op_count(); ++id) names.insert(info(id).name);
    EXPECT_EQ(names.size(), op_count());
}

TEST(OpTable, AnOperationKeepsItsKindAndParameters) {
    const Operation operation = Operation::of(Scale{2, -3});
    EXPECT_TRUE(operation.is<Scale>());
    EXPECT_FALSE(operation.is<Clamp>());
    EXPECT_EQ(operation.as<Scale>().bias, -3);
    EXPECT_TRUE(info(operation.id()).may_overwrite_input);
    EXPECT_FALSE(info(OpIdOf<MulMat>::value).may_overwrite_input);
}

TEST(ShapeRules, GiveTheTypeAndShapeOfTheResult) {
    const Layout keys = tensor(Type::f16, 64, 100, 2);
    expect_all({
        {outcome(MulMat{}, {tensor(Type::q4_0, 64, 5, 2), f32(64, 7, 6, 3)}), "f32[5, 7, 6, 3]"},
        {outcome(MulMat{}, {f32(8, 5), f32(8, 0)}), "f32[5, 0]"},
        {outcome(Add{Type::f32}, {tensor(Type::f16, 6, 4), f32(3)}), "f32[6, 4]"},
        {outcome(Glu{GluFunction::swiglu}, {f32(10, 3)}), "f32[5, 3]"},
        {outcome(GetRows{}, {tensor(Type::q8_0, 32, 9), i32(4)}), "f32[32, 4]"},
        {outcome(FlashAttention{1, 0, 0}, {f32(64, 3, 8), keys, tensor(Type::f16, 32, 100, 2)}), "f32[32, 8, 3]"},
        {outcome(Im2Col{{2, 1, 1}, {}, false, Type::f16}, {f32(3, 80, 384), f32(3000, 80)}), "f16[240, 1500]"},
        {outcome(Arange{0, 1, 0.3f}, {}), "f32[4]"},
        {outcome(HostCall{0, 0, i32(2)}, {f32(1), f32(2), f32(3)}), "i32[2]"},
    });
}

TEST(ShapeRules, ErrorsNameTheOpTheTensorsAndTheShapes) {
    const Rope rope{.mode = RopeMode::halves, .dims = 8};
    const Layout keys = f32(64, 100, 2);
    expect_all({
        {outcome(MulMat{}, {f32(576, 3), f32(512, 2)}, "ffn_up"),
         "mul_mat: rows of 'ffn_up' f32[576, 3] have 576 elements, rows of f32[512, 2] have 512"},
        {outcome(MulMat{}, {f32(8, 3, 0), f32(8, 2, 4)}),
         "mul_mat: axes 2 and 3 of f32[8, 3, 0] must divide those of f32[8, 2, 4]"},
        {outcome(Add{}, {f32(6, 4), f32(4)}), "add: f32[4] cannot be repeated to the shape of f32[6, 4]"},
        {outcome(Add{}, {f32(6, 4)}), "add: input 1 is missing"},
        {outcome(Sum{}, {f32(1), f32(1)}), "sum: there is an input 1, but the op takes 1 at most"},
        {outcome(Copy{f32(5)}, {f32(2, 3)}), "copy: f32[2, 3] has 6 elements, but the destination f32[5] has 5"},
        {outcome(Concat{1}, {f32(2, 3), f32(3, 3)}), "concat: f32[2, 3] and f32[3, 3] may differ only along axis 1"},
        {outcome(Concat{4}, {f32(2), f32(2)}), "concat: there is no axis 4"},
        {outcome(GetRows{}, {f32(2, 3), f32(3)}), "get_rows: the indices must be i32, not f32[3]"},
        {outcome(SetRows{}, {f32(2, 3), i32(2), f32(2, 9)}),
         "set_rows: f32[2, 3] needs an index for each row, not i32[2]"},
        {outcome(Insert{{16, 0, 0}, 12, false}, {f32(4, 2), f32(2, 2)}),
         "insert: f32[2, 2] at byte 12 with strides 16, 0 and 0 does not lie on elements of f32[4, 2]"},
        {outcome(Pad{{3}, {}, PadMode::reflect}, {f32(3)}), "pad: axis 0 of f32[3] is too short to pad by 3 and 0"},
        {outcome(TopK{4}, {f32(3)}), "top_k: cannot choose 4 elements from each row of f32[3]"},
        {outcome(TimestepEmbedding{4, 100}, {f32(3, 0)}), "timestep_embedding: the time steps f32[3, 0] are empty"},
        {outcome(GroupNorm{0, 0}, {f32(3)}), "group_norm: cannot divide f32[3] into 0 groups"},
        {outcome(SoftMax{1, 8}, {f32(3)}), "soft_max: ALiBi (max_bias 8) needs a mask"},
        {outcome(FlashAttention{1, 0, 0}, {f32(64, 3, 8), keys, keys, tensor(Type::f16, 96, 3)}),
         "flash_attn_ext: the mask f16[96, 3] does not cover the scores f32[100, 3, 8]"},
        {outcome(rope, {f32(6, 2, 5), i32(5)}), "rope: cannot turn 8 dimensions of f32[6, 2, 5] in pairs"},
        {outcome(rope, {f32(8, 2, 5), i32(4)}),
         "rope: f32[8, 2, 5] has 5 tokens, which need a vector of 5 positions, not i32[4]"},
        {outcome(Rope{.mode = RopeMode::sections, .dims = 8}, {f32(8), i32(4)}),
         "rope: the sections 0, 0, 0 and 0 must not be negative or all zero"},
        {outcome(Conv2d{{0, 0, 1}, {}}, {f32(3, 3), f32(5, 5)}),
         "conv_2d: the stride along axis 0 must be positive, not 0"},
        {outcome(Conv2d{}, {f32(3, 3), f32(5, 2)}),
         "conv_2d: along axis 1, f32[5, 2] with padding 0 is smaller than the kernel f32[3, 3] with dilation 1"},
        {outcome(Arange{0, 1, 0}, {}), "arange: steps of 0 do not lead from 0 to 1"},
        {outcome(GatedLinearAttention{1}, {f32(2, 1, 3), f32(2, 1, 3), f32(2, 1, 3), f32(2, 1, 3), f32(4, 2)}),
         "gated_linear_attn: the 3 tokens of f32[2, 1, 3] cannot be shared among 2 sequences"},
    });
}

TEST(ShapeRules, RefuseWhatWouldSendAKernelOutOfBounds) {
    constexpr int64_t large = int64_t{1} << 40;
    const Rope rope{.mode = RopeMode::halves, .dims = 2};
    expect_all({
        {outcome(GetRelativePositions{}, {f32(2, 3, 0)}), "get_rel_pos: the table f32[2, 3, 0] is empty"},
        {outcome(rope, {f32(2), i32(1), f32(1, 0)}), "rope: 1 pairs need a frequency factor each, not f32[1, 0]"},
        {outcome(AddId{}, {f32(2), f32(2, 1, 0), i32(1)}),
         "add_id: f32[2] needs biases and ids, not f32[2, 1, 0] and i32[1]"},
        {outcome(Pad{{1}, {}, static_cast<PadMode>(6)}, {f32(1)}), "pad: there is no mode 6"},
        {outcome(ConvTranspose1d{INT32_MAX}, {f32(1), f32(large)}), "conv_transpose_1d: a size overflows 64 bits"},
        {outcome(Copy{{Type::f32, {large, large, 1, 1}}}, {f32(0)}), "copy: a size overflows 64 bits"},
    });
}

TEST(Alibi, SlopesAreThoseOfThePaper) {
    // Twelve heads: 1/2 to 1/256 for the first eight, then the odd steps of the series for sixteen.
    for (int head = 0; head < 8; ++head) EXPECT_FLOAT_EQ(alibi_slope(8, head, 12), 1.0f / (2 << head));
    for (int head = 8; head < 12; ++head)
        EXPECT_FLOAT_EQ(alibi_slope(8, head, 12), std::sqrt(0.5f) / (1 << (head - 8)));
    EXPECT_EQ(alibi_slope(0, 3, 12), 1);
}

std::vector<float> angles_of(const Rope& rope, const std::array<int32_t, 4>& position) {
    std::vector<float> cosines(rope.pairs());
    std::vector<float> angles(rope.pairs());
    rope.rotations(position, nullptr, cosines, angles);
    for (size_t i = 0; i < angles.size(); ++i) angles[i] = std::atan2(angles[i], cosines[i]);
    return angles;
}

TEST(Rope, EachModeGivesEachPairItsCoordinateAndFrequency) {
    const auto expect = [](RopeMode mode, int dims, const std::vector<float>& expected) {
        // With this base each pair turns half as fast as the one before.
        const Rope rope{mode, dims, std::exp2(dims / 2.0f), 0.125f, 1, 0, 0, 0, 0, {2, 1, 1, 0}};
        const std::vector<float> angles = angles_of(rope, {8, 12, 20, 0});
        ASSERT_EQ(angles.size(), expected.size());
        for (size_t i = 0; i < angles.size(); ++i) EXPECT_NEAR(angles[i] * 8, expected[i], 1e-5) << "pair " << i;
    };
    expect(RopeMode::halves, 8, {8, 4, 2, 1});
    expect(RopeMode::sections, 8, {8, 4, 12 / 4.0f, 20 / 8.0f});
    expect(RopeMode::interleaved_sections, 8, {8, 12 / 2.0f, 20 / 4.0f, 1});
    expect(RopeMode::vision, 4, {8, 4, 12, 20});
}

TEST(Rope, YarnScalesSlowPairsOnly) {
    // Wavelengths are 2 pi times 1, 10, 100 and 1,000, so in 100 positions the pairs turn 16, 1.6, 0.16 and 0.016
    // times.
    const Rope rope{RopeMode::halves, 8, 10000, 0.5f, 1, 1, 8, 1, 100};
    EXPECT_EQ(rope.blended_pairs(), (std::array<float, 2>{0, 2}));
    const std::vector<float> angles = angles_of(rope, {1});
    const std::array expected{1.0f, 0.075f, 0.005f, 0.0005f};
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(angles[i] / expected[i], 1, 1e-5);
}

TEST(UnaryFunctions, StayFiniteWhereTheirExponentialsOverflow) {
    using F = UnaryFunction;
    for (const F function : {F::silu, F::gelu, F::gelu_erf, F::gelu_quick, F::softplus, F::hard_swish}) {
        std::array values{-1e10f, 1e10f};
        Unary{function}.apply(values, values);
        EXPECT_EQ(values, (std::array{0.0f, 1e10f})) << static_cast<int>(function);
    }
}

}  // namespace
}  // namespace tenon::ir
