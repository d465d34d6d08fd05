// The functions of ggml 1.0 that take a list of tensors, or read a model from somewhere other than a file.

#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "abi/fixture.h"

namespace {

using testing::ElementsAre;
using Lists = ClientTest;

TEST_F(Lists, OfTensorsAreAllocatedWrittenCopiedAndRead) {
    ggml_context* const ctx = no_alloc_context();
    std::array tensors{floats(ctx, 2), floats(ctx, 3), floats(ctx, 2), floats(ctx, 3)};
    const ggml_tensor* const left_out = floats(ctx, 1000);
    auto* const host = ggml_backend_cpu_buffer_type();
    const size_t predicted = ggml_backend_buft_get_alloc_size_n(host, tensors.data(), 4);
    const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer_n(host, tensors.data(), 4));
    EXPECT_EQ(ggml_backend_buffer_get_size(buffer.get()), predicted);
    EXPECT_EQ(left_out->data, nullptr);
    ggml_backend_buffer_clear(buffer.get(), 0);

    const std::array<float, 4> values{1, 2, 3, 4};
    const std::array<size_t, 2> offsets{0, 4};
    const std::array<size_t, 2> sizes{8, 8};
    const std::array<size_t, 2> places{8, 0};
    ggml_backend_tensor_set_n(tensors.data(), values.data(), offsets.data(), sizes.data(), places.data(), 2);
    ggml_backend_tensor_copy_n(tensors.data(), &tensors[2], 2);
    EXPECT_THAT(read(tensors[2]), ElementsAre(3, 4));
    EXPECT_THAT(read(tensors[3]), ElementsAre(0, 1, 2));
    std::array<float, 4> back{};
    ggml_backend_tensor_get_n(&tensors[2], back.data(), offsets.data(), sizes.data(), places.data(), 2);
    EXPECT_EQ(back, values);
}

class Readers : public ClientTest {
protected:
    Readers() {
        ggml_tensor* const tensor = ggml_set_f32(floats(context(), 4, 2, "w"), 7);
        const gguf_context_ptr model(gguf_init_empty());
        gguf_add_tensor(model.get(), tensor);
        file.resize(gguf_get_meta_size(model.get()));
        gguf_get_meta_data(model.get(), file.data());
        file.append(static_cast<const char*>(tensor->data), ggml_nbytes(tensor));
    }

    void expect_whole(gguf_context* opened) {
        const gguf_context_ptr model(opened);
        ASSERT_NE(model, nullptr);
        const ggml_context_ptr owner(tensors);
        EXPECT_EQ(gguf_get_tensor_ne(model.get(), 0)[1], 2);
        EXPECT_EQ(ggml_get_f32_1d(ggml_get_tensor(tensors, "w"), 7), 7);
    }

    static size_t serve(void* text, void* to, uint64_t offset, size_t bytes) {
        EXPECT_LE(bytes, 5U);
        return static_cast<std::string*>(text)->copy(static_cast<char*>(to), bytes, offset);
    }

    std::string file;
    ggml_context* tensors = nullptr;
    gguf_init_params options{false, &tensors};
};

TEST_F(Readers, TakeAModelFromMemoryOrInPiecesFromACallback) {
    expect_whole(gguf_init_from_buffer(file.data(), file.size(), options));
    expect_whole(gguf_init_from_callback(serve, &file, 5, file.size(), options));
    expect_whole(gguf_init_from_callback(serve, &file, 5, UINT64_MAX, options));
}

TEST_F(Readers, RefuseAModelThatIsCutShort) {
    const size_t whole = file.size();
    file.resize(whole - 4);
    EXPECT_EQ(gguf_init_from_buffer(file.data(), file.size(), options), nullptr);
    EXPECT_TRUE(logged("the buffer ends inside"));
    EXPECT_EQ(gguf_init_from_callback(serve, &file, 5, whole, options), nullptr);
    EXPECT_TRUE(logged("the callback's data"));
}

}  // namespace
