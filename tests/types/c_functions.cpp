#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <vector>

#include "ggml-cpu.h"
#include "ggml.h"
#include "tenon.h"

namespace {

std::vector<float> wave(size_t count, float phase) {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = std::sin(static_cast<float>(i) * 0.7F + phase);
    return values;
}

TEST(TypeFunctions, DescribeLiveAndRetiredTypes) {
    EXPECT_STREQ(ggml_type_name(GGML_TYPE_Q4_K), "q4_K");
    EXPECT_EQ(ggml_row_size(GGML_TYPE_Q4_K, 1024), 576U);
    EXPECT_EQ(ggml_ftype_to_ggml_type(GGML_FTYPE_MOSTLY_Q8_0), GGML_TYPE_Q8_0);
    const auto retired = static_cast<ggml_type>(4);
    EXPECT_EQ(ggml_blck_size(retired), 0);
    EXPECT_EQ(ggml_get_type_traits(retired)->to_float, nullptr);
    EXPECT_STREQ(ggml_type_name(GGML_TYPE_COUNT), "NONE");
}

TEST(TypeFunctions, QuantisingGivesTheSameBytesInAnyRoundingMode) {
    const std::vector<float> values = wave(1024, 0);
    const auto quantise = [&](int mode) {
        std::vector<char> blocks(ggml_row_size(GGML_TYPE_Q4_K, 1024));
        std::fesetround(mode);
        ggml_quantize_chunk(GGML_TYPE_Q4_K, values.data(), blocks.data(), 0, 1, 1024, nullptr);
        EXPECT_EQ(std::fegetround(), mode);
        std::fesetround(FE_TONEAREST);
        return blocks;
    };
    EXPECT_EQ(quantise(FE_UPWARD), quantise(FE_TONEAREST));
}

TEST(TypeFunctions, EveryDotProductIsCloseToThatOfTheDecodedRow) {
    constexpr int count = 768;
    const std::vector<float> a = wave(count, 0);
    const std::vector<float> b = wave(count, 0.4F);
    int tested = 0;
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        const auto type = static_cast<ggml_type>(id);
        const ggml_type_traits_cpu& cpu = *ggml_get_type_traits_cpu(type);
        if (cpu.vec_dot == nullptr) continue;
        std::vector<float> a_blocks(count);
        std::vector<float> b_blocks(count);
        ggml_quantize_chunk(type, a.data(), a_blocks.data(), 0, 1, count, nullptr);
        ggml_get_type_traits_cpu(cpu.vec_dot_type)->from_float(b.data(), b_blocks.data(), count);
        float result = 0;
        cpu.vec_dot(count, &result, 0, a_blocks.data(), 0, b_blocks.data(), 0, 1);

        std::vector<float> decoded = a;
        if (type != GGML_TYPE_F32) ggml_get_type_traits(type)->to_float(a_blocks.data(), decoded.data(), count);
        double expected = 0;
        for (int i = 0; i < count; ++i) expected += decoded[i] * b[i];
        EXPECT_NEAR(result, expected, 1e-3 * expected) << ggml_type_name(type);
        ++tested;
    }
    EXPECT_EQ(tested, 31);
}

TEST(TypeFunctions, ChunksMakeUpTheWhole) {
    const std::vector<float> values = wave(1024, 0);
    std::vector<float> importance = wave(256, 1);
    for (float& weight : importance) weight += 1.1F;
    std::vector<uint8_t> whole(576);
    std::vector<uint8_t> chunks(whole.size());
    EXPECT_EQ(ggml_quantize_chunk(GGML_TYPE_Q4_K, values.data(), whole.data(), 0, 4, 256, importance.data()), 576U);
    EXPECT_EQ(ggml_quantize_chunk(GGML_TYPE_Q4_K, values.data(), chunks.data(), 256, 3, 256, importance.data()), 432U);
    EXPECT_EQ(ggml_quantize_chunk(GGML_TYPE_Q4_K, values.data(), chunks.data(), 0, 1, 256, importance.data()), 144U);
    EXPECT_EQ(chunks, whole);
}

TEST(TypeFunctions, MistakesAreReported) {
    tenon_set_error_handler([](const char*, void*) {}, nullptr);
    std::vector<float> values(576);
    EXPECT_EQ(ggml_quantize_chunk(GGML_TYPE_Q4_K, values.data(), values.data(), 0, 1, 576, nullptr), 0U);
    EXPECT_STREQ(tenon_last_error(), "ggml_quantize_chunk: rows of 576 elements are not whole q4_K blocks of 256");
    EXPECT_EQ(ggml_get_type_traits(GGML_TYPE_COUNT), nullptr);
    EXPECT_STREQ(tenon_last_error(), "44 is not a type: they are numbered from 0 to 43");
    tenon_set_error_handler(nullptr, nullptr);

    values[7] = NAN;
    EXPECT_FALSE(ggml_validate_row_data(GGML_TYPE_F32, values.data(), 64));
    EXPECT_STREQ(tenon_last_error(), "f32 element 7 holds a NaN or an infinity");
    EXPECT_FALSE(ggml_validate_row_data(GGML_TYPE_Q8_0, values.data(), 35));
    EXPECT_STREQ(tenon_last_error(), "35 bytes are not whole q8_0 blocks of 34 bytes");
}

}  // namespace
