#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>

#include "gguf/files.h"

namespace {

class GgufWriter : public WithFile {
protected:
    ggml_tensor* add(const char* name, int64_t columns, int64_t rows) {
        ggml_tensor* tensor = ggml_set_name(ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, columns, rows), name);
        for (int i = 0; i < columns * rows; ++i) static_cast<float*>(tensor->data)[i] = static_cast<float>(i);
        gguf_add_tensor(gguf, tensor);
        return tensor;
    }

    std::string meta() const {
        std::string bytes(gguf_get_meta_size(gguf), '?');
        gguf_get_meta_data(gguf, bytes.data());
        return bytes;
    }

    const ggml_context_ptr context{ggml_init({1 << 16, nullptr, false})};
    const gguf_context_ptr owner{gguf_init_empty()};
    gguf_context* const gguf = owner.get();
};

TEST_F(GgufWriter, WritesTheFieldsInOrder) {
    gguf_set_val_u32(gguf, "a", 1);
    gguf_set_val_str(gguf, "b", "text");
    gguf_set_val_u64(gguf, "a", 2);
    add("x", 32, 2);
    add("y", 3, 1);
    gguf_set_tensor_type(gguf, "x", GGML_TYPE_Q8_0);

    Spelled expected = Spelled::header(2, 2);
    expected.key("b", GGUF_TYPE_STRING).text("text").key("a", GGUF_TYPE_UINT64).u64(2);
    expected.tensor("x", {32, 2}, GGML_TYPE_Q8_0, 0).tensor("y", {3}, GGML_TYPE_F32, 96).pad();
    EXPECT_EQ(meta(), expected.bytes);
}

TEST_F(GgufWriter, ALateAlignmentMovesTheTensors) {
    add("x", 3, 1);
    add("y", 5, 2);
    gguf_set_val_u32(gguf, GGUF_KEY_GENERAL_ALIGNMENT, 512);
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));
    const gguf_context_ptr read = open(false);
    ASSERT_NE(read, nullptr) << tenon_last_error();
    EXPECT_EQ(gguf_get_tensor_offset(read.get(), 1), 512U);
    EXPECT_EQ(static_cast<float*>(ggml_get_tensor(tensors.get(), "y")->data)[9], 9);

    EXPECT_EQ(gguf_remove_key(gguf, GGUF_KEY_GENERAL_ALIGNMENT), 0);
    EXPECT_EQ(gguf_get_tensor_offset(gguf, 1), 32U);
}

TEST_F(GgufWriter, AnEntryCanBeSetFromItself) {
    gguf_set_val_str(gguf, "key", "a value too long to be stored inline");
    gguf_set_val_bool(gguf, "other", true);
    gguf_set_val_str(gguf, gguf_get_key(gguf, 0), gguf_get_val_str(gguf, 0));
    gguf_set_kv(gguf, gguf);
    EXPECT_STREQ(gguf_get_val_str(gguf, 1), "a value too long to be stored inline");
    EXPECT_EQ(gguf_remove_key(gguf, gguf_get_key(gguf, 0)), 0);
    EXPECT_EQ(gguf_find_key(gguf, "key"), 0);
}

TEST_F(GgufWriter, CopyingKeepsANulInsideAString) {
    const std::string bytes = Spelled::header(0, 1).key("token", GGUF_TYPE_STRING).text({"a\0b", 3}).pad().bytes;
    save(bytes);
    gguf_set_kv(gguf, open(true).get());
    EXPECT_EQ(meta(), bytes);
}

TEST_F(GgufWriter, AMistakeIsNamedAndChangesNothing) {
    gguf_set_val_f32(gguf, "rate", 0.5F);
    ggml_tensor* x = add("x", 3, 1);
    const std::string before = meta();

    EXPECT_EQ(gguf_get_val_u32(gguf, 0), 0U);
    EXPECT_TRUE(error_has("key 'rate' holds f32, not u32"));
    EXPECT_EQ(gguf_get_key(gguf, -1), nullptr);
    EXPECT_TRUE(error_has("no metadata entry number -1"));
    EXPECT_EQ(gguf_find_key(nullptr, "rate"), -1);
    EXPECT_TRUE(error_has("the context is NULL"));
    gguf_set_val_str(gguf, "rate", nullptr);
    EXPECT_TRUE(error_has("a string is NULL"));
    gguf_set_val_u32(gguf, GGUF_KEY_GENERAL_ALIGNMENT, 48);
    EXPECT_TRUE(error_has("power of two, not 48"));
    gguf_add_tensor(gguf, x);
    EXPECT_TRUE(error_has("two tensors are named 'x'"));
    gguf_set_tensor_type(gguf, "x", GGML_TYPE_Q4_0);
    EXPECT_TRUE(error_has("32 elements per block"));
    gguf_set_tensor_data(gguf, "z", x->data);
    EXPECT_TRUE(error_has("no tensor is named 'z'"));
    EXPECT_EQ(meta(), before);
}

TEST_F(GgufWriter, ATensorThatCannotBeWrittenLeavesTheOldFile) {
    ggml_tensor* x = add("x", 4, 2);
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));

    gguf_set_tensor_type(gguf, "x", GGML_TYPE_F64);
    EXPECT_FALSE(gguf_write_to_file(gguf, path.c_str(), false));
    EXPECT_TRUE(error_has("that takes 64 bytes, and it has 32"));
    gguf_set_tensor_type(gguf, "x", GGML_TYPE_F32);

    gguf_add_tensor(gguf, ggml_set_name(ggml_transpose(context.get(), x), "t"));
    EXPECT_FALSE(gguf_write_to_file(gguf, path.c_str(), false));
    EXPECT_TRUE(error_has("'t': it is not contiguous"));
    gguf_set_tensor_data(gguf, "t", nullptr);
    EXPECT_FALSE(gguf_write_to_file(gguf, path.c_str(), false));
    EXPECT_TRUE(error_has("'t': it has no data"));
    EXPECT_NE(open(false), nullptr);
}

TEST_F(GgufWriter, AFullDiskOrAKillLeavesTheOldFile) {
    add("x", 4, 2);
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));
    add("y", 64, 64);
    const auto write_past_limit = [&](void (*on_limit)(int)) {
        const rlimit limit = {4096, 4096};
        setrlimit(RLIMIT_FSIZE, &limit);
        std::signal(SIGXFSZ, on_limit);
        _exit(!gguf_write_to_file(gguf, path.c_str(), false) && error_has("File too large") ? 0 : 1);
    };
    EXPECT_EXIT(write_past_limit(SIG_IGN), testing::ExitedWithCode(0), "");
    EXPECT_EXIT(write_past_limit([](int) { std::raise(SIGKILL); }), testing::KilledBySignal(SIGKILL), "");
    const gguf_context_ptr read = open(false);
    ASSERT_NE(read, nullptr) << tenon_last_error();
    EXPECT_EQ(gguf_get_n_tensors(read.get()), 1);
}

TEST_F(GgufWriter, AFileCanBeRewrittenFromItsOwnMapping) {
    add("x", 64, 64);
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));
    const size_t start = gguf_get_meta_size(gguf);
    const size_t size = start + gguf_get_tensor_size(gguf, 0);
    const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    void* mapping = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
    close(file);

    gguf_set_tensor_data(gguf, "x", static_cast<char*>(mapping) + start);
    gguf_set_val_str(gguf, "general.name", "a name that moves the data");
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));
    munmap(mapping, size);
    ASSERT_NE(open(false), nullptr) << tenon_last_error();
    EXPECT_EQ(static_cast<float*>(ggml_get_tensor(tensors.get(), "x")->data)[4095], 4095);
}

TEST_F(GgufWriter, WhoeverHoldsTheEmptyFileOpenSeesWhatIsWritten) {
    add("x", 4, 2);
    const std::unique_ptr<FILE, int (*)(FILE*)> held(std::fopen(path.c_str(), "w+b"), std::fclose);
    ASSERT_TRUE(gguf_write_to_file(gguf, path.c_str(), false));
    const gguf_context_ptr read(gguf_init_from_file_ptr(held.get(), {.no_alloc = true, .ctx = nullptr}));
    ASSERT_NE(read, nullptr) << tenon_last_error();
    EXPECT_EQ(gguf_get_n_tensors(read.get()), 1);
}

TEST_F(GgufWriter, ReportsWhereItCannotWrite) {
    add("x", 64, 4);
    char room[256];
    FILE* stream = fmemopen(room, sizeof room, "wb");
    EXPECT_FALSE(gguf_write_to_file_ptr(gguf, stream, false));
    EXPECT_TRUE(error_has("cannot write the stream"));
    std::fclose(stream);

    EXPECT_FALSE(gguf_write_to_file(gguf, (path + "/absent").c_str(), false));
    EXPECT_TRUE(error_has("No such file"));
}

}  // namespace
