// Queues, memory and graphs, and that the shim notices what a GPU would not forgive.

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "backends/cuda/device/shim_devices.h"
#include "support/trial.h"

namespace tenon::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Every buffer of a Program in a memory of its own, and the Program loaded there.
struct Loaded {
    Loaded(const device::Device& device, const ir::Program& program, int misplacement = 0) : backend(device.open()) {
        for (const ir::Buffer& buffer : program.buffers) {
            memories.push_back(device.memory().allocate(buffer.size + misplacement));
            memories.back()->fill(0, 0, buffer.size);
            addresses.push_back(memories.back()->base() + misplacement);
        }
        executable = backend->load(program, program.ops, addresses);
    }

    void finish() const { backend->wait(backend->record()); }

    std::unique_ptr<device::Backend> backend;
    std::vector<std::unique_ptr<device::Memory>> memories;
    std::vector<std::byte*> addresses;
    std::unique_ptr<device::Executable> executable;
};

/// x = 2 x + 1, twice, in the one buffer.
ir::Program doubling() {
    Trial trial(0);
    const ir::TensorId x = trial.tensor(Type::f32, {1, 1, 1, 1}, Spacing::dense);
    trial.apply(ir::Scale{2, 1}, {trial.apply(ir::Scale{2, 1}, {x}, x)}, x);
    return trial.program();
}

float first_float(const device::Memory& memory) {
    float value = 0;
    memory.read(0, &value, sizeof value);
    return value;
}

TEST(CudaHost, AnUploadAlongsideOvertakesQueuedWork) {
    const Loaded loaded(*shim_device<0>(), doubling());
    loaded.finish();
    loaded.executable->run({});
    const float ten = 10;
    loaded.backend->upload_alongside(loaded.addresses[0], reinterpret_cast<const std::byte*>(&ten), sizeof ten);
    EXPECT_EQ(first_float(*loaded.memories[0]), 43);
}

TEST(CudaHost, AProgramIsCapturedOnceAndReplayed) {
    const shim::Counts before = shim::counts();
    const Loaded loaded(*shim_device<1>(), doubling());
    EXPECT_EQ(first_float(*loaded.memories[0]), 0);
    for (int run = 0; run < 3; ++run) loaded.executable->run({});
    device::RunOptions stopping;
    stopping.should_stop = [] { return true; };
    EXPECT_EQ(loaded.executable->run(stopping), device::Outcome::stopped);
    EXPECT_EQ(first_float(*loaded.memories[0]), 63);
    EXPECT_EQ(shim::counts().captures - before.captures, 1);
    EXPECT_EQ(shim::counts().kernel_launches - before.kernel_launches, 2);
    EXPECT_EQ(shim::counts().graph_launches - before.graph_launches, 3);
}

TEST(CudaHost, ThreadsShareBothDevices) {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
        thread = std::jthread([] {
            for (int round = 0; round < 10; ++round) {
                const Loaded first(*shim_device<0>(), doubling());
                const Loaded second(*shim_device<1>(), doubling());
                for (const Loaded* loaded : {&first, &second, &first}) loaded->executable->run({});
                EXPECT_EQ(first_float(*second.memories[0]), 3);
                EXPECT_EQ(first_float(*first.memories[0]), 15);
            }
        });
    }
}

TEST(CudaHost, TransfersLargerThanTheStagingBuffersArriveWhole) {
    std::vector<uint32_t> sent(3'500'001);
    std::iota(sent.begin(), sent.end(), 1);
    const size_t bytes = sent.size() * sizeof sent[0];
    const auto memory = shim_device<1>()->memory().allocate(bytes);
    memory->write(0, sent.data(), 12);
    memory->write(12, &sent[3], bytes - 12);
    std::vector<uint32_t> seen(sent.size());
    memory->read(0, seen.data(), bytes);
    EXPECT_TRUE(seen == sent);

    const auto pinned = shim_device<1>()->pinned_memory()->allocate(bytes);
    memory->read(0, pinned->base(), bytes);
    EXPECT_EQ(std::memcmp(pinned->base(), sent.data(), bytes), 0);
}

TEST(CudaHost, RunningOutOfMemoryNamesTheDeviceAndTheBytes) {
    EXPECT_THAT([] { shim_device<1>()->memory().allocate(9'000'000'000); },
                ThrowsMessage<OutOfMemory>(HasSubstr("CUDA1 has no room for 9,000,000,000 bytes")));
    const size_t before = shim_device<1>()->memory_use().free;
    const auto memory = shim_device<1>()->memory().allocate(1 << 20);
    EXPECT_GE(before - shim_device<1>()->memory_use().free, 1 << 20);
}

TEST(CudaHost, AnIndexOutsideItsTableIsAnErrorAndNotACrash) {
    Trial trial(0);
    const ir::TensorId index = trial.tensor(Type::i32, {1, 1, 1, 1}, Spacing::dense);
    trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {8, 3, 1, 1}), index});
    const Loaded loaded(*shim_device<0>(), trial.program());
    const int32_t far = 1 << 30;
    loaded.memories[0]->write(0, &far, sizeof far);
    loaded.executable->run({});
    EXPECT_THAT([&] { loaded.finish(); }, ThrowsMessage<Error>(HasSubstr("CUDA0: the index of a row")));
    EXPECT_NO_THROW(loaded.finish());
}

TEST(CudaHost, AMisalignedTensorIsRefusedAndTheCaptureEnded) {
    EXPECT_THAT([] { Loaded(*shim_device<0>(), doubling(), 2); }, ThrowsMessage<Error>(HasSubstr("multiple of 4")));
    const Loaded loaded(*shim_device<0>(), doubling());
    loaded.executable->run({});
    EXPECT_EQ(first_float(*loaded.memories[0]), 3);
}

TEST(CudaHost, MeasuresItsLimits) {
    const auto [bytes, int8, f32] = shim_device<0>()->measure(1);
    for (const double rate : {bytes, int8, f32}) EXPECT_TRUE(rate > 0 && std::isfinite(rate)) << rate;
}

TEST(CudaShimDeathTest, NoticesMisuse) {
    const auto in_block = [](const std::function<void()>& thread) { shim::run_grid({1, 64}, false, thread); };
    EXPECT_DEATH(in_block([] {
                     if (threadIdx.x < 32) __syncthreads();
                 }),
                 "part of a block");
    EXPECT_DEATH(in_block([] {
                     if (threadIdx.x != 7) __syncwarp();
                 }),
                 "part of a warp");
    const auto memory = shim_device<0>()->memory().allocate(4);
    EXPECT_DEATH(*static_cast<volatile std::byte*>(memory->base()) = std::byte{1}, "");
}

}  // namespace
}  // namespace tenon::testing
