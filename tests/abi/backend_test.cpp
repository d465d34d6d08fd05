#include <array>
#include <cstdint>

#include "abi/fixture.h"

namespace {

using Buffer = ClientTest;
using Registry = ClientTest;
using Floats = std::vector<float>;

ggml_backend_buffer_ptr allocate(ggml_context* context) {
    return ggml_backend_buffer_ptr(ggml_backend_alloc_ctx_tensors_from_buft(context, ggml_backend_cpu_buffer_type()));
}

TEST_F(Buffer, AContextsTensorsAreAlignedAndItsViewsFollowThem) {
    ggml_context* const ctx = no_alloc_context();
    ggml_tensor* const first = floats(ctx, 3);
    ggml_tensor* const second = floats(ctx, 9);
    ggml_tensor* const view = ggml_view_1d(ctx, second, 2, 8);
    const size_t planned = ggml_backend_alloc_ctx_tensors_from_buft_size(ctx, ggml_backend_cpu_buffer_type());
    const ggml_backend_buffer_ptr buffer = allocate(ctx);

    auto* const base = static_cast<char*>(ggml_backend_buffer_get_base(buffer.get()));
    ASSERT_EQ(ggml_backend_buffer_get_alignment(buffer.get()), 32U);
    EXPECT_EQ(planned, 96U);
    EXPECT_EQ(ggml_backend_buffer_get_size(buffer.get()), planned);
    EXPECT_EQ(first->data, base);
    EXPECT_EQ(second->data, base + 32);
    EXPECT_EQ(view->data, base + 40);
    EXPECT_EQ(view->buffer, buffer.get());
    EXPECT_EQ(allocate(ctx), nullptr);
}

TEST_F(Buffer, AFailedAllocationNamesDeviceAndBytesAndTouchesNothing) {
    ggml_context* const ctx = no_alloc_context();
    ggml_tensor* const tensor = floats(ctx, 1'000'000'000, 1'000'000'000);
    EXPECT_EQ(allocate(ctx), nullptr);
    EXPECT_TRUE(logged("CPU: cannot allocate 4,000,000,000,000,000,000 bytes"));
    EXPECT_EQ(tensor->buffer, nullptr);
}

TEST_F(Buffer, AnEmptyOneIsValid) {
    const ggml_backend_buffer_ptr buffer(ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 0));
    ASSERT_NE(buffer, nullptr);
    ggml_backend_buffer_clear(buffer.get(), 1);
    EXPECT_EQ(ggml_backend_buffer_get_base(buffer.get()), nullptr);
    EXPECT_TRUE(ggml_backend_buffer_is_host(buffer.get()));
}

TEST_F(Buffer, TheCallersMemoryIsUsedInPlaceUntilItIsFull) {
    alignas(32) std::array<float, 10> memory{};
    const ggml_backend_buffer_ptr buffer(ggml_backend_cpu_buffer_from_ptr(memory.data(), sizeof memory));
    ggml_context* const ctx = no_alloc_context();
    ggml_tallocr allocator = ggml_tallocr_new(buffer.get());
    ASSERT_EQ(ggml_tallocr_alloc(&allocator, floats(ctx, 1)), GGML_STATUS_SUCCESS);
    EXPECT_EQ(ggml_tallocr_alloc(&allocator, floats(ctx, 3)), GGML_STATUS_ALLOC_FAILED);
    EXPECT_TRUE(logged("needs 12 bytes, and 8 of 40 are free"));
    ggml_tensor* const last = floats(ctx, 2);
    ASSERT_EQ(ggml_tallocr_alloc(&allocator, last), GGML_STATUS_SUCCESS);
    write(last, {5, 6});
    EXPECT_EQ(memory[9], 6);

    EXPECT_EQ(ggml_backend_tensor_alloc(buffer.get(), floats(ctx, 2), &memory[9]), GGML_STATUS_FAILED);
    EXPECT_TRUE(logged("does not lie in its CPU_Mapped buffer"));
}

TEST_F(Buffer, StridedTransfersMoveOnlyTheirRuns) {
    ggml_context* const ctx = no_alloc_context();
    ggml_tensor* const matrix = floats(ctx, 3, 2);
    ggml_tensor* const copy = floats(ctx, 3, 2);
    const ggml_backend_buffer_ptr buffer = allocate(ctx);
    ggml_backend_buffer_clear(buffer.get(), 0);
    Floats values{1, 2, 3, 4};
    ggml_backend_tensor_set_2d(matrix, values.data(), 4, 8, 2, 12, 8);
    EXPECT_EQ(read(matrix), (Floats{0, 1, 2, 0, 3, 4}));
    ggml_backend_tensor_get_2d(matrix, values.data(), 8, 4, 2, 12, 8);
    EXPECT_EQ(values, (Floats{2, 2, 4, 4}));
    ggml_backend_tensor_memset(matrix, 0, 16, 4);
    ggml_backend_tensor_copy(matrix, copy);
    EXPECT_EQ(read(copy), (Floats{0, 1, 2, 0, 0, 4}));
    ggml_backend_tensor_copy(matrix, floats(context(), 2, 3));
    EXPECT_TRUE(raised("cannot copy f32[3, 2] to f32[2, 3]"));
}

TEST_F(Buffer, TransfersAreCheckedAgainstTensorAndBuffer) {
    ggml_context* const ctx = no_alloc_context();
    ggml_tensor* const tensor = floats(ctx, 8, 1, "t");
    Floats values(16, 1);
    ggml_backend_tensor_get(tensor, values.data(), 0, 4);
    EXPECT_TRUE(raised("'t' f32[8] has no memory"));

    const ggml_backend_buffer_ptr buffer = allocate(ctx);
    ggml_set_zero(tensor);
    ggml_backend_tensor_set(tensor, values.data(), 4, 32);
    EXPECT_TRUE(raised("cannot write 32 bytes at offset 4 of 't' f32[8], which has 32 bytes"));
    ggml_backend_tensor_set(tensor, values.data(), SIZE_MAX, 2);
    EXPECT_TRUE(raised("cannot write"));
    ggml_backend_tensor_set_2d(tensor, values.data(), 0, 4, 3, size_t{1} << 63, 4);
    EXPECT_TRUE(raised("cannot write"));
    EXPECT_EQ(read(tensor), Floats(8, 0));

    tensor->data = static_cast<char*>(tensor->data) + 4;
    ggml_backend_tensor_get(tensor, values.data(), 0, 4);
    EXPECT_TRUE(raised("does not lie in its CPU buffer of 32 bytes"));
}

TEST_F(Buffer, ATensorThatWasPointedAtTheCallersMemoryIsReadAndWrittenThere) {
    ggml_context* const ctx = no_alloc_context();
    ggml_tensor* const tensor = floats(ctx, 4);
    const ggml_backend_buffer_ptr buffer = allocate(ctx);
    Floats own(4);
    tensor->data = own.data();
    const Floats values{1, 2, 3, 4};
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
    EXPECT_EQ(own, values);
    ggml_backend_tensor_memset(tensor, 0, 0, sizeof(float));
    EXPECT_EQ(read(tensor), (Floats{0, 2, 3, 4}));
}

TEST_F(Registry, ListsOnlyFamiliesWithDevicesAndHidesTheReference) {
    size_t devices = 0;
    for (size_t i = 0; i < ggml_backend_reg_count(); ++i) {
        ggml_backend_reg_t family = ggml_backend_reg_get(i);
        EXPECT_EQ(ggml_backend_dev_backend_reg(ggml_backend_reg_dev_get(family, 0)), family);
        devices += ggml_backend_reg_dev_count(family);
    }
    ASSERT_EQ(ggml_backend_dev_count(), devices);
    ggml_backend_dev_t reference = ggml_backend_dev_by_name("Reference");
    ASSERT_NE(reference, nullptr);
    for (size_t i = 0; i < devices; ++i) EXPECT_NE(ggml_backend_dev_get(i), reference);
    EXPECT_EQ(ggml_backend_dev_get(devices), nullptr);
    EXPECT_TRUE(raised("there is no device"));
    EXPECT_EQ(ggml_backend_init_by_name("Absent0", nullptr), nullptr);
}

TEST_F(Registry, EveryRouteLeadsToTheSameCpu) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    const ggml_backend_ptr named(ggml_backend_init_by_name("cpu", nullptr));
    const ggml_backend_ptr direct(ggml_backend_cpu_init());
    EXPECT_EQ(ggml_backend_get_device(named.get()), cpu);
    EXPECT_TRUE(ggml_guid_matches(ggml_backend_guid(named.get()), ggml_backend_guid(direct.get())));
    EXPECT_EQ(ggml_backend_reg_by_name("CPU"), ggml_backend_cpu_reg());
    EXPECT_EQ(ggml_backend_dev_buffer_type(cpu), ggml_backend_cpu_buffer_type());
    EXPECT_TRUE(ggml_backend_supports_buft(direct.get(), ggml_backend_cpu_buffer_type()));

    ggml_backend_dev_props props{};
    ggml_backend_dev_get_props(cpu, &props);
    EXPECT_STREQ(props.name, "CPU");
    EXPECT_GT(props.memory_total, 0U);
    EXPECT_TRUE(props.caps.buffer_from_host_ptr && props.caps.events);
    EXPECT_NE(ggml_backend_event_ptr(ggml_backend_event_new(cpu)), nullptr);
}

TEST_F(Registry, AFamilyCanLeaveAndReturnButAPluginForAnotherApiCannotJoin) {
    const size_t devices = ggml_backend_dev_count();
    ggml_backend_unload(ggml_backend_cpu_reg());
    EXPECT_EQ(ggml_backend_dev_by_name("CPU"), nullptr);
    ggml_backend_register(ggml_backend_cpu_reg());
    ggml_backend_register(ggml_backend_cpu_reg());
    EXPECT_EQ(ggml_backend_dev_count(), devices);

    std::array<void*, 8> foreign{};
    ggml_backend_register(reinterpret_cast<ggml_backend_reg_t>(foreign.data()));
    EXPECT_TRUE(raised("has version 0 of the back-end API"));
}

template <class Function>
Function look_up(const char* name) {
    return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), name));
}

TEST_F(Registry, FunctionsAreFoundByName) {
    ggml_threadpool_params params = ggml_threadpool_params_default(3);
    ggml_threadpool* const pool = look_up<decltype(&ggml_threadpool_new)>("ggml_threadpool_new")(&params);
    EXPECT_EQ(ggml_threadpool_get_n_threads(pool), 3);
    look_up<decltype(&ggml_threadpool_free)>("ggml_threadpool_free")(pool);

    EXPECT_EQ(*look_up<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts")(nullptr), nullptr);
    auto* feature = look_up<ggml_backend_get_features_t>("ggml_backend_get_features")(ggml_backend_cpu_reg());
    for (; feature->name != nullptr; ++feature) EXPECT_NE(feature->value, nullptr);
    for (const char* name : {"set_n_threads", "set_abort_callback", "cpu_set_threadpool", "cpu_set_use_ref",
                             "cpu_numa_init", "cpu_is_numa"}) {
        EXPECT_NE(look_up<void*>((std::string("ggml_backend_") + name).c_str()), nullptr) << name;
    }
    EXPECT_EQ(look_up<void*>("ggml_backend_split_buffer_type"), nullptr);
}

}  // namespace
