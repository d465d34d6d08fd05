#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <random>
#include <vector>

#include "types/blocks.h"
#include "types/half.h"
#include "types/rows.h"
#include "types/type.h"

namespace tenon {
namespace {

constexpr int count = 1024;
using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;

Floats gaussian(float deviation, unsigned seed = 1) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    Floats values(count);
    for (float& value : values) value = deviation * normal(random);
    return values;
}

Bytes encode(Type type, const Floats& values, const float* importance = nullptr, uint8_t old_contents = 0) {
    Bytes bytes(row_bytes(type, std::ssize(values)), old_contents);
    info(type).encode(values.data(), bytes.data(), std::ssize(values), importance);
    return bytes;
}

Floats decode(Type type, const Bytes& bytes) {
    Floats values(bytes.size() / info(type).block_bytes * info(type).block_elements);
    info(type).decode(bytes.data(), values.data(), std::ssize(values));
    return values;
}

/// The weighted squared error of a round trip, as a share of the weighted squares. `weights` may be null.
double relative_error(Type type, const Floats& values, const float* importance, const float* weights = nullptr) {
    const Floats decoded = decode(type, encode(type, values, importance));
    double error = 0;
    double total = 0;
    for (size_t i = 0; i < values.size(); ++i) {
        const double weight = weights != nullptr ? weights[i] : 1;
        error += weight * std::pow(static_cast<double>(decoded[i]) - values[i], 2);
        total += weight * std::pow(static_cast<double>(values[i]), 2);
    }
    return error / total;
}

std::vector<Type> quantized_types() {
    std::vector<Type> types;
    for (const TypeInfo& row : all_types()) {
        if (row.quantized) types.push_back(row.type);
    }
    return types;
}

class Codec : public testing::TestWithParam<Type> {
protected:
    const Type type = GetParam();
    const Floats ones = Floats(count, 1.0F);
    const std::vector<const float*> with_and_without = {nullptr, ones.data()};
};

INSTANTIATE_TEST_SUITE_P(Quantized, Codec, testing::ValuesIn(quantized_types()),
                         [](const auto& test) { return tenon::info(test.param).name; });

TEST_P(Codec, UnpackedIntegersScalesAndOffsetsGiveTheDecodedValues) {
    const Bytes bytes = encode(type, gaussian(1));
    std::vector<int8_t> integers(count);
    Floats scales(count / unpack_group);
    Floats offsets(count / unpack_group);
    info(type).unpack(bytes.data(), count, integers.data(), scales.data(),
                      info(type).has_offsets ? offsets.data() : nullptr);
    const Floats decoded = decode(type, bytes);
    for (int i = 0; i < count; ++i) ASSERT_EQ(decoded[i], scales[i / 16] * integers[i] + offsets[i / 16]) << i;
}

TEST_P(Codec, WritesEveryByte) {
    for (const Floats& values : {gaussian(1), Floats(count)}) {
        for (const float* importance : with_and_without) {
            EXPECT_EQ(encode(type, values, importance, 0x00), encode(type, values, importance, 0xff));
        }
    }
}

TEST_P(Codec, ZerosAndOtherConstantsSurvive) {
    for (const float* importance : with_and_without) {
        EXPECT_EQ(decode(type, encode(type, Floats(count), importance)), Floats(count));
        EXPECT_LT(relative_error(type, Floats(count, 0.75F), importance), 2e-3);
        EXPECT_LT(relative_error(type, Floats(count, -3.0F), importance), 2e-3);
    }
}

TEST_P(Codec, ErrorHardlyDependsOnMagnitude) {
    for (const float* importance : with_and_without) {
        const double usual = relative_error(type, gaussian(1), importance);
        for (const float deviation : {0x1p-5F, 0x1p8F}) {
            EXPECT_LT(relative_error(type, gaussian(deviation), importance), 1.3 * usual) << deviation;
        }
    }
}

TEST_P(Codec, TinyAndHugeValuesComeBackNoWorseThanZeros) {
    for (const float deviation : {1e-44F, 1e-38F, 1e-30F, 1e-20F, 1e-12F, 1e-5F, 1e6F, 1e9F, 1e20F, 1e37F}) {
        for (const float* importance : with_and_without) {
            EXPECT_LE(relative_error(type, gaussian(deviation), importance), 1.0) << deviation;
        }
    }
}

TEST_P(Codec, ValuesNearTheSmallestHalfStayTiny) {
    for (const float* importance : with_and_without) {
        for (const float value : decode(type, encode(type, gaussian(1e-7F), importance)))
            ASSERT_LT(std::abs(value), 1e-6F);
    }
}

TEST_P(Codec, NanIsStoredAsZero) {
    Floats zeros = gaussian(1);
    Floats nans = zeros;
    for (int i = 0; i < count; i += i < 300 ? 1 : 37) {
        zeros[i] = 0;
        nans[i] = NAN;
    }
    for (const float* importance : with_and_without)
        EXPECT_EQ(encode(type, nans, importance), encode(type, zeros, importance));
}

TEST_P(Codec, AnyBitsInValuesOrImportanceGiveFiniteBlocks) {
    std::mt19937 random(5);
    const float special[] = {0, NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 1, -1};
    const auto wild = [&](int style) {
        const float deviation = std::ldexp(1.0F, static_cast<int>(random() % 270) - 145);
        Floats values = gaussian(deviation, random());
        for (float& value : values) {
            if (style == 0) value = std::bit_cast<float>(static_cast<uint32_t>(random()));
            if (style == 1 || (style == 2 && random() % 100 == 0)) value = special[random() % std::size(special)];
        }
        return values;
    };
    for (int round = 0; round < 40; ++round) {
        const Floats importance = wild(round / 4 % 4);
        const Floats decoded = decode(type, encode(type, wild(round % 4), round < 32 ? importance.data() : nullptr));
        ASSERT_TRUE(std::all_of(decoded.begin(), decoded.end(), [](float x) { return std::isfinite(x); })) << round;
    }
}

TEST_P(Codec, OnlyTheProportionsOfImportanceCount) {
    const Floats values = gaussian(1);
    for (const float weight : {0.0F, 0x1p-100F, 0x1p100F}) {
        EXPECT_EQ(encode(type, values, Floats(count, weight).data()), encode(type, values, ones.data())) << weight;
    }
}

TEST_P(Codec, ImportantValuesGetLessError) {
    Floats importance(count, 1.0F);
    for (int i = 0; i < count; i += 8) importance[i] = 100;
    const Floats values = gaussian(1);
    const double guided = relative_error(type, values, importance.data(), importance.data());
    const double blind = relative_error(type, values, nullptr, importance.data());
    if (type == Type::q8_0 || type == Type::q8_1 || type == Type::q8_k) {
        EXPECT_EQ(guided, blind);
    } else {
        EXPECT_LT(guided, blind);
    }
}

TEST_P(Codec, ValuesOfNoImportanceAreStillApproximated) {
    Floats importance(count);
    Floats values = gaussian(1);
    for (int i = 5; i < count; i += 256) {
        importance[i] = 1;
        values[i] = 1.5F;
    }
    EXPECT_LT(relative_error(type, values, importance.data(), importance.data()), 2e-3);
    EXPECT_LT(relative_error(type, values, importance.data()), 1.0);
}

TEST(Ternary, TrainedWeightsAreStoredExactly) {
    Floats ternary = gaussian(1);
    Floats binary = ternary;
    for (float& value : ternary) value = std::abs(value) < 0.5F ? 0 : std::copysign(0.375F, value);
    for (float& value : binary) value = std::copysign(0.375F, value);
    Floats importance = gaussian(1, 2);
    for (float& weight : importance) weight *= weight;
    for (const float* weights : {static_cast<float*>(nullptr), importance.data()}) {
        EXPECT_EQ(relative_error(Type::tq1_0, ternary, weights), 0);
        EXPECT_EQ(relative_error(Type::tq2_0, ternary, weights), 0);
        EXPECT_EQ(relative_error(Type::q1_0, binary, weights), 0);
    }
}

TEST(Blocks, NibblesLieInTwoPlanes) {
    Bytes bytes(sizeof(BlockQ4_0), 0x88);
    bytes[0] = 0x00;  // 0.5
    bytes[1] = 0x38;
    bytes[2 + 3] = 0xf0;
    Floats expected(32);
    expected[3] = -4;
    expected[19] = 3.5F;
    EXPECT_EQ(decode(Type::q4_0, bytes), expected);
    EXPECT_EQ(encode(Type::q4_0, expected), bytes);
}

TEST(Blocks, OffsetTypesKeepDetailFarFromZero) {
    Floats values = gaussian(1);
    for (float& value : values) value += 500;
    const Floats importance(count, 1.0F);
    EXPECT_LT(relative_error(Type::q5_1, values, importance.data()) * 500 * 500, 0.01);
}

TEST(Halves, KnownValues) {
    EXPECT_EQ(to_f16(1.0F), 0x3c00);
    EXPECT_EQ(to_f16(-0.0F), 0x8000);
    EXPECT_EQ(to_f16(65519.0F), 0x7bff);
    EXPECT_EQ(to_f16(65520.0F), 0x7c00);
    EXPECT_EQ(to_f16(0x1p-25F), 0x0000);
    EXPECT_EQ(to_f16(0x3p-25F), 0x0002);
    EXPECT_EQ(to_f16(1 + 0x1p-11F), 0x3c00);
    EXPECT_EQ(to_f16(1 + 0x3p-11F), 0x3c02);
    EXPECT_EQ(from_f16(0x0001), 0x1p-24F);
    EXPECT_EQ(from_f16(0xfc00), -INFINITY);
    EXPECT_TRUE(std::isnan(from_f16(to_f16(NAN))));
    EXPECT_EQ(to_bf16(1 + 0x1p-8F), 0x3f80);
    EXPECT_EQ(to_bf16(1 + 0x3p-8F), 0x3f82);
    EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7f800001)))));
}

TEST(Integers, TruncateAndSaturate) {
    EXPECT_EQ(decode(Type::i8, encode(Type::i8, {1.9F, -1.9F, 300, -300, NAN})), (Floats{1, -1, 127, -128, 0}));
    EXPECT_EQ(decode(Type::i32, encode(Type::i32, {INFINITY, -3e9F})), (Floats{0x1p31F, -0x1p31F}));
}

TEST(Rows, TheFirstNonFiniteElementIsFound) {
    for (const Type type : {Type::f16, Type::bf16, Type::f32, Type::f64}) {
        Floats values(1000, 1.0F);
        EXPECT_EQ(find_non_finite_block(type, encode(type, values).data(), 1000), std::nullopt);
        for (const int bad : {999, 300, 0}) {
            values[bad] = bad == 300 ? NAN : -INFINITY;
            EXPECT_EQ(find_non_finite_block(type, encode(type, values).data(), 1000), bad);
        }
    }
}

}  // namespace
}  // namespace tenon
