#include "backends/hexagon/device.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <set>

#include "backends/hexagon/session.h"
#include "base/beside_library.h"
#include "base/log.h"

namespace tenon::hexagon {
namespace {

/// Host memory that the session owns.
class SharedMemory final : public device::Memory {
public:
    SharedMemory(std::shared_ptr<std::byte> owner, size_t size)
        : owner_(std::move(owner)), bytes_(device::borrow_host_memory(owner_.get(), size)) {}

    std::byte* base() const override { return bytes_->base(); }
    size_t size() const override { return bytes_->size(); }
    void write(size_t offset, const void* source, size_t bytes) override { bytes_->write(offset, source, bytes); }
    void read(size_t offset, void* destination, size_t bytes) const override {
        bytes_->read(offset, destination, bytes);
    }
    void fill(size_t offset, uint8_t value, size_t bytes) override { bytes_->fill(offset, value, bytes); }

private:
    std::shared_ptr<std::byte> owner_;
    std::unique_ptr<device::Memory> bytes_;
};

class SharedMemoryKind final : public device::MemoryKind {
public:
    explicit SharedMemoryKind(Session& session) : session_(session) {}

    const char* name() const override { return device_name; }
    size_t alignment() const override { return 128; }
    size_t max_size() const override { return addressable_bytes; }
    bool is_host() const override { return true; }

    std::unique_ptr<device::Memory> allocate(size_t bytes) const override {
        return std::make_unique<SharedMemory>(bytes != 0 ? session_.allocate(bytes) : nullptr, bytes);
    }

private:
    Session& session_;
};

using Owners = std::set<std::shared_ptr<std::byte>>;

class RemoteProgram final : public device::Executable, public device::Stepper {
public:
    RemoteProgram(Session& session, Draft draft, Owners kept)
        : session_(session), draft_(std::move(draft)), kept_(std::move(kept)) {
        session_.load(draft_);
    }
    ~RemoteProgram() override { session_.unload(draft_); }

    device::Outcome run(const device::RunOptions& options) override {
        if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
        step(0, 0);
        return device::Outcome::finished;
    }

    void step(uint32_t token, uint32_t position) override { session_.run(draft_, token, position); }

private:
    Session& session_;
    Draft draft_;
    Owners kept_;
};

class HexagonBackend final : public device::SteppingBackend {
public:
    explicit HexagonBackend(Session& session) : session_(session) { session_.connect(); }

    // Callers cache what this returns, so it must not keep alive the memory that their clients free.
    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        return std::make_unique<RemoteProgram>(session_, encode(program, {}, ops, addresses).first, Owners());
    }

    std::unique_ptr<device::Stepper> load_stepper(const ir::Program& program, std::span<const device::Feed> feeds,
                                                  device::Addresses addresses) override {
        auto [draft, owners] = encode(program, feeds, program.ops, addresses);
        return std::make_unique<RemoteProgram>(session_, std::move(draft), std::move(owners));
    }

    device::Traffic traffic() const override { return session_.traffic(); }

private:
    std::pair<Draft, Owners> encode(const ir::Program& program, std::span<const device::Feed> feeds,
                                    std::span<const ir::Op> ops, device::Addresses addresses) const {
        Encoder encoder;
        Owners owners;
        const auto locate = [&](const ir::Tensor& tensor, std::string_view user) {
            const Operand operand{tensor, reinterpret_cast<uintptr_t>(addresses[tensor.buffer]) + tensor.offset};
            if (!tensor.empty() && *owners.insert(session_.owner_of(operand.address)).first == nullptr) {
                fail("{}: {} cannot reach {}. Allocate it with {}'s buffer type.", user, device_name, describe(tensor),
                     device_name);
            }
            return operand;
        };
        for (const device::Feed& feed : feeds) {
            require(encoder.add(feed, locate(feed.tensor, "input")), "{} cannot fill {}", device_name,
                    describe(feed.tensor));
        }
        for (const ir::Op& op : ops) {
            const std::string_view name = ir::info(op.operation.id()).name;
            OperandList inputs;
            for (int i = 0; i < ir::max_inputs; ++i) {
                if (op.inputs[i] != ir::none) inputs[i] = locate(program.tensors[op.inputs[i]], name);
            }
            require(encoder.add(op.operation, inputs, locate(program.tensors[op.output], name)),
                    "{}: {} cannot compute it", name, device_name);
        }
        return {std::move(encoder).finish(), std::move(owners)};
    }

    Session& session_;
};

class HexagonDevice final : public device::Device {
public:
    HexagonDevice(std::unique_ptr<Transport> transport, const Settings& settings)
        : description_(transport->description()), session_(std::move(transport), settings), memory_(session_) {}

    const char* name() const override { return device_name; }
    const char* description() const override { return description_; }
    // llama.cpp gives layers to GPUs only. It takes an accelerator for a helper that reads the CPU's buffers.
    device::DeviceKind kind() const override { return device::DeviceKind::integrated_gpu; }
    device::MemoryUse memory_use() const override {
        return {addressable_bytes - session_.allocated_bytes(), addressable_bytes};
    }

    const device::MemoryKind& memory() const override { return memory_; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == &memory_; }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        OperandList operands;
        for (int i = 0; i < ir::max_inputs; ++i) {
            if (inputs.has(i)) operands[i] = Operand{*inputs.layouts[i]};
        }
        return Encoder().add(operation, operands, {output});
    }

    std::unique_ptr<device::Backend> open() const override { return std::make_unique<HexagonBackend>(session_); }

private:
    const char* description_;
    mutable Session session_;
    SharedMemoryKind memory_;
};

uint32_t setting(const char* name, uint32_t fallback) {
    const char* const text = std::getenv(name);
    if (text == nullptr) return fallback;
    const char* const end = text + std::strlen(text);
    uint32_t value = 0;
    if (std::from_chars(text, end, value).ptr == end && value > 0) return value;
    log(LogLevel::warning, "{} is ignored: '{}' is not a positive whole number", name, text);
    return fallback;
}

std::unique_ptr<Transport> find_transport() {
    const char* const wanted = std::getenv("GGML_HEXAGON_NDEV");
    if (wanted != nullptr && std::string_view(wanted) == "0") return nullptr;
    const char* const emulate = std::getenv("TENON_HEXAGON_EMULATOR");
    if (emulate != nullptr && std::string_view(emulate) == "1") {
        std::string program = beside_library("tenon-hexagon-emulator");
        if (access(program.c_str(), X_OK) == 0) return emulator_transport(std::move(program));
        log(LogLevel::warning, "there is no {}. Install clang-19 and lld-19, and build again.", program);
        return nullptr;
    }
    std::unique_ptr<Transport> real = fastrpc_transport();
    const std::string skeleton = beside_library("libtenon_skel.so");
    if (!real || access(skeleton.c_str(), R_OK) == 0) return real;
    log(LogLevel::warning, "Hexagon is not used: there is no {}. Install clang-19 and lld-19, and build again.",
        skeleton);
    return nullptr;
}

}  // namespace

std::unique_ptr<device::Device> make_device(std::unique_ptr<Transport> transport, const Settings& settings) {
    return std::make_unique<HexagonDevice>(std::move(transport), settings);
}

const device::Device* find_device() {
    static const device::Device* const found = []() -> device::Device* {
        std::unique_ptr<Transport> transport = find_transport();
        if (!transport) return nullptr;
        const Settings settings{setting("TENON_HEXAGON_THREADS", 0),
                                Seconds(setting("TENON_HEXAGON_TIMEOUT", Settings().patience.count()))};
        return make_device(std::move(transport), settings).release();
    }();
    return found;
}

}  // namespace tenon::hexagon
