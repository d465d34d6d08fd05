#include <random>

#include "gguf/files.h"

namespace {

using namespace std::string_literals;

class GgufReader : public WithFile {
protected:
    struct Case {
        std::string bytes;
        std::string message;
    };

    void expect_refused(const std::vector<Case>& cases) {
        for (const Case& bad : cases) {
            save(bad.bytes);
            logged.clear();
            EXPECT_EQ(open(true), nullptr) << bad.message;
            EXPECT_EQ(tensors, nullptr);
            EXPECT_TRUE(error_has(path));
            EXPECT_TRUE(error_has(bad.message));
            EXPECT_NE(logged.find(tenon_last_error()), std::string::npos);
        }
    }

    gguf_context_ptr open_stream(FILE* stream, bool no_alloc) {
        ggml_context* context = nullptr;
        gguf_context_ptr gguf(gguf_init_from_file_ptr(stream, {no_alloc, &context}));
        tensors.reset(context);
        return gguf;
    }
};

/// 177 bytes of header padded to 192, then tensors of 12 and 64 bytes: 288 bytes in all.
std::string model(std::string_view prefix = "", uint32_t version = 3) {
    Spelled file{std::string(prefix) + Spelled::header(2, 2, version).bytes};
    file.key("count", GGUF_TYPE_UINT32).u32(7);
    file.key("words", GGUF_TYPE_ARRAY).u32(GGUF_TYPE_STRING).u64(2).text("to").text("be");
    file.tensor("first", {3}, GGML_TYPE_I32, 0).tensor("second", {8, 4}, GGML_TYPE_F16, 32).pad();
    return file.u32(1).u32(2).u32(3).pad().raw(std::string(64, 'x')).bytes;
}

TEST_F(GgufReader, ReadsVersionsTwoAndThree) {
    for (const uint32_t version : {2, 3}) {
        save(model("", version));
        const gguf_context_ptr gguf = open(false);
        ASSERT_NE(gguf, nullptr) << tenon_last_error();
        EXPECT_EQ(gguf_get_version(gguf.get()), version);
        EXPECT_EQ(gguf_get_data_offset(gguf.get()), 192U);
        EXPECT_EQ(gguf_get_val_u32(gguf.get(), gguf_find_key(gguf.get(), "count")), 7U);
        EXPECT_STREQ(gguf_get_arr_str(gguf.get(), 1, 1), "be");
        EXPECT_EQ(gguf_find_key(gguf.get(), "absent"), -1);
        EXPECT_EQ(gguf_get_tensor_offset(gguf.get(), gguf_find_tensor(gguf.get(), "second")), 32U);
        EXPECT_EQ(static_cast<int32_t*>(ggml_get_tensor(tensors.get(), "first")->data)[2], 3);
        EXPECT_EQ(ggml_get_tensor(tensors.get(), "second")->ne[1], 4);
    }
}

TEST_F(GgufReader, NamesTheFirstIncompletePart) {
    expect_refused({
        {model().substr(0, 2), "ends inside the header: 2 of at least 24 bytes. Download it again."},
        {model().substr(0, 20), "ends inside the header: 20 of at least 24 bytes"},
        {model().substr(0, 93), "ends inside the metadata (entry 2 of 2, 'words'): 93 of at least 94 bytes"},
        {model().substr(0, 160), "ends inside the tensor table (entry 2 of 2, 'second'): 160 of at least 165 bytes"},
        {model().substr(0, 200), "ends inside tensor 'first': 200 of 288 bytes. Download it again."},
        {model().substr(0, 210), "ends before tensor 'second': 210 of 288 bytes"},
        {model().substr(0, 287), "ends inside tensor 'second': 287 of 288 bytes"},
    });
}

TEST_F(GgufReader, EveryCutIsRefusedWhenLoading) {
    for (size_t size = 1; size < model().size(); ++size) {
        save(model().substr(0, size));
        EXPECT_EQ(open(false), nullptr) << size;
        EXPECT_TRUE(error_has(" ends ")) << size;
    }
}

TEST_F(GgufReader, OpensAHeaderWithoutItsData) {
    for (const size_t size : {177, 192}) {
        save(model().substr(0, size));
        ASSERT_NE(open(true), nullptr) << tenon_last_error();
        EXPECT_EQ(ggml_get_tensor(tensors.get(), "second")->data, nullptr);
    }
    save(model().substr(0, 200));
    EXPECT_NE(gguf_context_ptr(gguf_init_from_file(path.c_str(), {true, nullptr})), nullptr);
}

TEST_F(GgufReader, OpensFilesWithNoTensorsEmptyOnesOrNoLastPadding) {
    for (const Spelled& file : {
             Spelled::header(0, 0),
             Spelled::header(0, 1).key("split.no", GGUF_TYPE_UINT32).u32(0),
             Spelled::header(1, 0).tensor("empty", {4, 0}, GGML_TYPE_F32, 0),
             Spelled::header(1, 0).tensor("scalar", {}, GGML_TYPE_F32, 0).pad().u32(0),
         }) {
        save(file.bytes);
        EXPECT_NE(open(true), nullptr) << tenon_last_error();
        EXPECT_NE(open(false), nullptr) << tenon_last_error();
    }
}

TEST_F(GgufReader, SaysWhatAFileReallyIs) {
    expect_refused({
        {"", "is empty"},
        {"\n<!DOCTYPE html><html>", "is a web page"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "git lfs pull"},
        {Spelled().u64(60).raw("{\"__metadata__\":{}}").bytes, "is a safetensors file"},
        {"PK\x03\x04\x14\0"s, "a zip archive"},
        {"tjgg\x03\0\0\0"s, "old GGJT format"},
        {"\x1f\x8b\x08", "gzip"},
        {"Entry not found\n", "text that starts with 'Entry not found\\x0a'"},
        {std::string(4096, '\0'), "starts with zeros"},
        {"\x89PNG\r\n\x1a\n", "a PNG image"},
        {"\x01\x02\xfe\x04\x05", "01 02 fe 04"},
    });
}

TEST_F(GgufReader, NamesAnUnreadableVersionOrType) {
    expect_refused({
        {model("", 1), "version 1, which is too old"},
        {model("", 4), "version 4, which is too new"},
        {model("", 0), "its GGUF version is 0"},
        {model("", 0x03000000), "big-endian GGUF file (version 3)"},
        {Spelled::header(1, 0).tensor("w", {32}, 31, 0).bytes, "'w' as q4_0_4_4 (type 31), which has been retired"},
        {Spelled::header(1, 0).tensor("w", {32}, 137, 0).bytes, "'w' as type 137, which this release does not have"},
    });
}

TEST_F(GgufReader, RefusesImpossibleContents) {
    const auto entry = [](const char* key, uint32_t type) { return Spelled::header(0, 1).key(key, type); };
    const auto tensor = [](const std::vector<int64_t>& shape, uint32_t type = GGML_TYPE_F32) {
        return Spelled::header(1, 0).tensor("w", shape, type, 0).bytes;
    };
    const auto second = [](const char* name, int64_t size, uint64_t offset) {
        return Spelled::header(2, 0)
            .tensor("w", {size}, GGML_TYPE_I8, 0)
            .tensor(name, {size}, GGML_TYPE_I8, offset)
            .bytes;
    };
    constexpr int64_t huge = int64_t{1} << 62;
    expect_refused({
        {Spelled::header(~0ULL, 0).bytes, "the number of tensors is 18,446,744,073,709,551,615"},
        {Spelled::header(0, 1 << 21).bytes, "the limit is 1,048,576"},
        {Spelled::header(0, 1).u64(huge).bytes, "the length of a string"},
        {entry("k", GGUF_TYPE_ARRAY).u32(GGUF_TYPE_UINT64).u64(huge).bytes, "the length of an array"},
        {entry("k", GGUF_TYPE_ARRAY).u32(GGUF_TYPE_STRING).u64(1 << 30).bytes, "of at least 8,589,934,641 bytes"},
        {entry("k", GGUF_TYPE_ARRAY).u32(GGUF_TYPE_ARRAY).u64(0).bytes, "array of arrays"},
        {entry("k", 13).bytes, "13 is not a type of value"},
        {entry("", GGUF_TYPE_UINT32).u32(0).bytes, "key is empty"},
        {Spelled::header(0, 2).key("k", 4).u32(0).key("k", 4).u32(0).bytes, "'k'): the key occurs twice"},
        {entry("general.alignment", GGUF_TYPE_UINT32).u32(0).bytes, "must be a power of two, not 0"},
        {entry("general.alignment", GGUF_TYPE_STRING).text("32").bytes, "must be u32, not str"},
        {tensor({1, 1, 1, 1, 1}), "5 dimensions"},
        {tensor({4, -1}), "negative dimension"},
        {tensor({576}, GGML_TYPE_Q4_K), "256 elements per block"},
        {tensor({1LL << 32, 1LL << 32}), "too large"},
        {tensor({huge}, GGML_TYPE_F64), "too large"},
        {tensor({0, huge, huge}), "too large"},
        {second("v", huge, huge), "too large"},
        {second("w", 1, 32), "two tensors are named 'w'"},
        {second("v", 1, 0), "offset is 0, but the tensors before it take 32 bytes"},
        {Spelled::header(1, 0).tensor(std::string(64, 'n'), {1}, 0, 0).bytes, "has 64 bytes; the limit is 63"},
    });
}

TEST_F(GgufReader, NamesAMissingFile) {
    EXPECT_EQ(open(true), nullptr);
    EXPECT_TRUE(error_has("cannot open " + path + ": No such file"));
}

TEST_F(GgufReader, ReadsAStreamFromWhereItStands) {
    std::string bytes = model("a container's own header");
    FILE* stream = fmemopen(bytes.data(), bytes.size(), "rb");
    for (const bool no_alloc : {true, false}) {
        std::fseek(stream, 24, SEEK_SET);
        const gguf_context_ptr gguf = open_stream(stream, no_alloc);
        ASSERT_NE(gguf, nullptr) << tenon_last_error();
        EXPECT_EQ(gguf_get_data_offset(gguf.get()), 224U);
        EXPECT_EQ(std::ftell(stream), no_alloc ? 224 : 320);
    }
    EXPECT_EQ(static_cast<int32_t*>(ggml_get_tensor(tensors.get(), "first")->data)[1], 2);
    std::fclose(stream);
}

TEST_F(GgufReader, ADamagedFileIsRefusedOrStaysWithinItsBytes) {
    std::mt19937 random(1);
    int opened = 0;
    for (int round = 0; round < 5000; ++round) {
        std::string bytes = model();
        for (int i = 0; i <= round % 3; ++i) bytes[random() % 177] = static_cast<char>(random() >> round % 32);
        FILE* stream = fmemopen(bytes.data(), bytes.size(), "rb");
        const gguf_context_ptr gguf = open_stream(stream, false);
        std::fclose(stream);
        if (!gguf) continue;
        ++opened;
        for (int64_t i = 0; i < gguf_get_n_tensors(gguf.get()); ++i) {
            const size_t end = gguf_get_tensor_offset(gguf.get(), i) + gguf_get_tensor_size(gguf.get(), i);
            ASSERT_LE(gguf_get_data_offset(gguf.get()) + end, bytes.size());
        }
    }
    EXPECT_GT(opened, 100);
}

TEST_F(GgufReader, TakesALargeVocabularyAndManyNames) {
    constexpr int names = 100'000;
    Spelled file = Spelled::header(names, names + 1);
    file.key("tokens", GGUF_TYPE_ARRAY).u32(GGUF_TYPE_STRING).u64(250'000);
    for (int i = 0; i < 250'000; ++i) file.text(std::to_string(i));
    for (int i = 0; i < names; ++i) file.key(std::to_string(i), GGUF_TYPE_UINT32).u32(i);
    for (int64_t i = 0; i < names; ++i) file.tensor(std::to_string(i), {1}, GGML_TYPE_F32, 32 * i);
    save(file.bytes);
    const gguf_context_ptr gguf = open(true);
    ASSERT_NE(gguf, nullptr) << tenon_last_error();
    EXPECT_STREQ(gguf_get_arr_str(gguf.get(), 0, 249'999), "249999");
    for (int i = 0; i < names; ++i) {
        ASSERT_EQ(gguf_find_key(gguf.get(), std::to_string(i).c_str()), i + 1);
        ASSERT_EQ(gguf_find_tensor(gguf.get(), std::to_string(i).c_str()), i);
    }
}

}  // namespace
