// What the DSP refuses, and what the host does when it is lost.

#include "backends/hexagon/session.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "backends/hexagon/wire/rules.h"
#include "ir/ops.h"

namespace tenon::hexagon {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

auto fails_with(const char* words) {
    return ThrowsMessage<Error>(HasSubstr(words));
}

/// The qemu that this process started last.
pid_t emulator_process() {
    pid_t latest = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        pid_t process = 0;
        pid_t parent = 0;
        std::string name;
        char state = 0;
        std::ifstream(entry.path() / "stat") >> process >> name >> state >> parent;
        if (parent == getpid() && name == "(qemu-hexagon)") latest = std::max(latest, process);
    }
    require(latest != 0, "no emulator is running");
    return latest;
}

class HexagonSession : public ::testing::Test {
protected:
    static constexpr size_t size = 4096;

    Operand operand(size_t offset, const ir::Shape& shape) const {
        return {ir::Layout::dense({Type::f32, shape}), reinterpret_cast<uintptr_t>(memory.get()) + offset};
    }

    /// Adds 1 to the first eight floats.
    Draft increment() const {
        Encoder encoder;
        const Operand x = operand(0, {8, 1, 1, 1});
        EXPECT_TRUE(encoder.add(ir::Operation::of(ir::Scale{1, 1}), {x}, x));
        return std::move(encoder).finish();
    }

    void run_once(const Draft& draft) {
        session.run(draft, 0, 0);
        session.unload(draft);
    }

    float first() const { return *reinterpret_cast<const float*>(memory.get()); }

    Session session{emulator_transport(EMULATOR), {.threads = 2}};
    std::shared_ptr<std::byte> memory = session.allocate(size);
};

TEST_F(HexagonSession, TheDspVerifiesEachProgram) {
    const auto refused = [&](const char* words, void (*spoil)(Draft&)) {
        Draft draft = increment();
        spoil(draft);
        EXPECT_THAT([&] { run_once(draft); }, fails_with(words));
    };
    refused("tensor 0", [](Draft& draft) { draft.tensors[0].shape[0] = 1 << 20; });
    refused("tensor 0", [](Draft& draft) { draft.tensors[0].shape[2] = 0; });
    refused("tensor 0", [](Draft& draft) { draft.tensors[0].strides[0] = 0x80000000; });
    refused("tensor 0", [](Draft& draft) { draft.tensors[0].element = wire::Element::count; });
    refused("tensor 0", [](Draft& draft) { draft.addresses[0] = *draft.addresses[0] + 2; });
    refused("op 0, scale", [](Draft& draft) { draft.tensors[0].element = wire::Element::i32; });
    refused("op 0, scale", [](Draft& draft) { draft.ops[0].code = wire::Code::count; });
    refused("op 0, scale", [](Draft& draft) { draft.ops[0].code = wire::Code::mul_mat; });
    refused("op 0, scale", [](Draft& draft) { draft.ops[0].inputs[0] = 1; });
    refused("op 0, scale", [](Draft& draft) { draft.ops[0].output = wire::none; });
    run_once(increment());
    EXPECT_EQ(first(), 1);
}

TEST_F(HexagonSession, ProgramsThatPassVerificationWriteOnlyTheirOutputs) {
    std::mt19937 random(1);
    const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
    constexpr size_t slot = size / 8;
    int accepted = 0;
    for (int attempt = 0; attempt < 200000 && accepted < 300; ++attempt) {
        wire::Op op{static_cast<wire::Code>(below(static_cast<uint32_t>(wire::Code::count))), {}, 0, {}};
        const uint32_t inputs = below(wire::max_inputs + 1);
        Draft draft;
        for (uint32_t id = 0; id <= wire::max_inputs; ++id) {
            const auto length = [&] { return below(4) == 0 ? 2U : 1U; };
            const wire::Element element = below(6) == 0 ? wire::Element::i32 : wire::Element::f32;
            draft.tensors.push_back({element, {length(), length(), length(), length()}, {4, 32, 64, 128}, 0, 0});
            draft.addresses.emplace_back(reinterpret_cast<uintptr_t>(memory.get()) + (id + 1) * slot);
            if (id > 0) op.inputs[id - 1] = id <= inputs ? id : wire::none;
        }
        // Ops without inputs would be most of those that pass.
        if (inputs == 0 || !wire::is_sound(op, draft.tensors.data(), draft.tensors.size())) continue;
        ++accepted;
        draft.ops = {op};

        std::vector<std::byte> expected(size);
        std::fill_n(expected.begin(), 2 * slot, std::byte{0x55});
        std::memcpy(memory.get(), expected.data(), size);
        run_once(draft);
        const wire::Tensor& out = draft.tensors[0];
        for (uint32_t i = 0; i < 16; ++i) {
            size_t at = slot;
            for (int axis = 0; axis < 4; ++axis) at += (i >> axis & 1) % out.shape[axis] * out.strides[axis];
            std::memcpy(&expected[at], memory.get() + at, sizeof(float));
        }
        ASSERT_EQ(std::memcmp(memory.get(), expected.data(), size), 0) << "code " << static_cast<int>(op.code);
    }
    EXPECT_EQ(accepted, 300);
}

TEST_F(HexagonSession, ADspThatDiesIsAnErrorAndThenStartsAgain) {
    const Draft draft = increment();
    session.run(draft, 0, 0);
    kill(emulator_process(), SIGKILL);
    EXPECT_THAT([&] { session.run(draft, 0, 0); }, fails_with("HTP0: the DSP has died"));
    run_once(draft);
    EXPECT_EQ(first(), 2);
}

TEST(HexagonEmulator, ADspThatHangsIsAnErrorAndIsEnded) {
    const std::unique_ptr<Transport> transport = emulator_transport(EMULATOR);
    const SharedBytes mailbox = transport->allocate(4096);
    std::unique_ptr<Connection> connection = transport->connect(Seconds(60));
    connection->map(mailbox);
    connection->send(mailbox, sizeof(wire::Request), mailbox, Seconds(60));
    EXPECT_EQ(reinterpret_cast<const wire::Reply*>(mailbox.base)->fault, wire::Fault::wrong_version);

    const pid_t process = emulator_process();
    kill(process, SIGSTOP);
    siginfo_t stopped{};
    waitid(P_PID, process, &stopped, WSTOPPED);
    EXPECT_THAT([&] { connection->send(mailbox, 4, mailbox, Seconds(0.2)); }, fails_with("has not answered in 0.2 s"));
    connection.reset();
    EXPECT_NE(kill(process, 0), 0);
    transport->release(mailbox);
}

TEST_F(HexagonSession, AProgramDoesNotKeepFreedMemory) {
    const Draft draft = increment();
    session.run(draft, 0, 0);
    memory.reset();
    EXPECT_EQ(session.allocated_bytes(), 0);
    EXPECT_THAT([&] { session.run(draft, 0, 0); }, fails_with("has been freed"));
}

TEST_F(HexagonSession, UsesItsWholeAddressSpaceAndRefusesMore) {
    constexpr size_t large = addressable_bytes - (1 << 20);
    memory = session.allocate(large);
    EXPECT_THAT([&] { session.allocate(2 << 20); }, ThrowsMessage<OutOfMemory>(HasSubstr("32-bit address space")));
    EXPECT_THROW(session.allocate(SIZE_MAX), OutOfMemory);

    Encoder encoder;
    ASSERT_TRUE(encoder.add(ir::Operation::of(ir::Fill{3}), {}, operand(large - 4, {1, 1, 1, 1})));
    run_once(std::move(encoder).finish());
    EXPECT_EQ(*reinterpret_cast<const float*>(memory.get() + large - 4), 3);
}

}  // namespace
}  // namespace tenon::hexagon
