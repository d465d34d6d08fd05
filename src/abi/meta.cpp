// The meta device: several devices that share each op's work, and look like one.

#include <algorithm>
#include <list>
#include <mutex>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "device/sharded_memory.h"

namespace tenon::abi {
namespace {

constexpr uint32_t max_segments = 16;

/// ggml_backend_meta_split_state as it is since `segments_repeat`. It is returned through memory that the caller
/// provides, so an older client fills the start of it, with its count of segments where `repeats` begins.
struct SplitState {
    ggml_backend_meta_split_axis axis;
    std::array<int64_t, size_t{max_segments} * GGML_BACKEND_META_MAX_DEVICES> lengths;
    std::array<uint32_t, max_segments> repeats;
    uint32_t segments;
};

SplitState ask_client(const ggml_backend_buffer_type& type, const ggml_tensor& tensor) {
    using Function = SplitState (*)(const ggml_tensor*, void*);
    SplitState state =
        reinterpret_cast<Function>(reinterpret_cast<void (*)()>(type.split_state))(&tensor, type.split_state_data);
    if (!client_has(releases::segments_repeat)) {
        state.segments = state.repeats[0];
        state.repeats.fill(1);
    }
    return state;
}

/// It runs nothing: a scheduler gives the work to its members' back ends.
class MetaBackend final : public device::Backend {
public:
    std::unique_ptr<device::Executable> load(const ir::Program& /*program*/, std::span<const ir::Op> /*ops*/,
                                             device::Addresses /*addresses*/) override {
        fail("a meta device computes only through a scheduler");
    }
    void wait(uint64_t /*event*/) override {
        for (const std::shared_ptr<device::Backend>& member : members) member->wait(member->record());
    }

    std::vector<std::shared_ptr<device::Backend>> members;
};

std::string meta_label(const std::vector<const device::Device*>& members, const char* (device::Device::*text)() const) {
    std::string list;
    for (const device::Device* member : members) list += (list.empty() ? "" : ",") + std::string((member->*text)());
    return format("Meta({})", list);
}

class MetaDevice final : public device::Device {
public:
    explicit MetaDevice(const std::vector<const Device*>& members)
        : memory_(meta_label(members, &Device::name), members),
          description_(meta_label(members, &Device::description)) {}

    const char* name() const override { return memory_.name(); }
    const char* description() const override { return description_.c_str(); }
    device::DeviceKind kind() const override { return device::DeviceKind::meta; }
    const device::MemoryKind& memory() const override { return memory_; }
    bool can_access(const device::MemoryKind& kind) const override { return &kind == &memory_; }
    std::unique_ptr<device::Backend> open() const override { return std::make_unique<MetaBackend>(); }

    device::MemoryUse memory_use() const override {
        device::MemoryUse sum{};
        for (const Device* member : memory_.members()) {
            const device::MemoryUse use = member->memory_use();
            sum = {sum.free + use.free, sum.total + use.total};
        }
        return sum;
    }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        return std::ranges::all_of(memory_.members(),
                                   [&](const Device* member) { return member->supports(operation, inputs, output); });
    }

private:
    device::ShardedMemoryKind memory_;
    std::string description_;
};

struct MetaHandles {
    explicit MetaHandles(const std::vector<const device::Device*>& members) : device(members) {
        family.name = "Meta";
        family.devices = {&handle};
        family.feature_list = {{nullptr, nullptr}};
        std::string_view("tenon/Meta").copy(reinterpret_cast<char*>(family.guid), sizeof family.guid);
    }

    MetaDevice device;
    ggml_backend_reg family{};
    ggml_backend_buffer_type type{&device.memory(), &handle, device.name()};
    ggml_backend_device handle{&device, &family, &type};
};

std::vector<const device::Device*> checked_members(const std::vector<ggml_backend_dev_t>& handles) {
    std::vector<const device::Device*> members;
    for (ggml_backend_dev_t handle : handles) {
        const device::Device* const member = deref(handle, "a device").device;
        require(!is_plugins(handle),
                "{} belongs to the program's own back end, which Tenon cannot split by tensor. Split by layer, or set "
                "TENON_GPU=tenon to use Tenon's.",
                member->name());
        require(handle->members.empty(), "{} is a meta device itself", member->name());
        require(std::ranges::count(members, member) == 0, "{} is listed twice", member->name());
        members.push_back(member);
    }
    return members;
}

}  // namespace

std::unique_ptr<ggml_backend> open_meta_backend(ggml_backend_dev_t device) {
    const auto stream = std::make_shared<MetaBackend>();
    auto backend = std::make_unique<ggml_backend>(device, stream);
    for (ggml_backend_dev_t member : device->members)
        stream->members.push_back(backend->members.emplace_back(open_backend(member))->backend);
    return backend;
}

device::Ownership ownership_in(const ggml_backend_buffer_type& type, const ggml_tensor& tensor) {
    const device::ShardedMemoryKind& kind = *device::as_sharded(type.kind);
    const ir::Layout layout = layout_of(tensor);
    if (kind.main() != nullptr) return kind.divide_rows(layout);

    const SplitState state = ask_client(type, tensor);
    // A partial tensor is a term of a sum, such as a bias. Each device has it, and the compiler adds it once.
    if (state.axis == GGML_BACKEND_SPLIT_AXIS_MIRRORED || state.axis == GGML_BACKEND_SPLIT_AXIS_PARTIAL ||
        layout.empty())
        return {};
    try {
        require(state.axis >= 0 && state.axis < ir::max_dims, "{} is no axis", static_cast<int>(state.axis));
        require(state.segments <= max_segments, "it has {} segments, and the limit is {}", state.segments,
                max_segments);
        require(layout.is_dense(), "it is not contiguous");
        device::Division division{state.axis};
        const size_t members = kind.members().size();
        for (size_t segment = 0; segment < state.segments; ++segment) {
            require(state.repeats[segment] <= layout.shape[state.axis], "a segment repeats {} times",
                    state.repeats[segment]);
            for (size_t run = 0; run < state.repeats[segment] * members; ++run) {
                const int64_t length = state.lengths[segment * members + run % members];
                require(length >= 0 && length <= layout.shape[state.axis], "a share has a length of {}", length);
                division.runs.add(kind.members()[run % members], length);
            }
        }
        return device::Ownership::of(layout, division);
    } catch (const Error& error) {
        fail("cannot split {}: {}", label(tensor), error.what());
    }
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

const char* ggml_backend_meta_split_axis_name(ggml_backend_meta_split_axis split_axis) {
    switch (split_axis) {
        case GGML_BACKEND_SPLIT_AXIS_0: return "0";
        case GGML_BACKEND_SPLIT_AXIS_1: return "1";
        case GGML_BACKEND_SPLIT_AXIS_2: return "2";
        case GGML_BACKEND_SPLIT_AXIS_3: return "3";
        case GGML_BACKEND_SPLIT_AXIS_MIRRORED: return "MIRRORED";
        case GGML_BACKEND_SPLIT_AXIS_PARTIAL: return "PARTIAL";
        case GGML_BACKEND_SPLIT_AXIS_NONE: return "NONE";
        default: return "UNKNOWN";
    }
}

ggml_backend_dev_t ggml_backend_meta_device(ggml_backend_dev_t* devs, size_t n_devs,
                                            ggml_backend_meta_get_split_state_t get_split_state,
                                            void* get_split_state_ud) {
    return guard([&] {
        require(n_devs >= 1 && n_devs <= GGML_BACKEND_META_MAX_DEVICES, "a meta device has 1 to {} members, not {}",
                GGML_BACKEND_META_MAX_DEVICES, n_devs);
        require(get_split_state != nullptr, "a meta device needs a function that says how to split tensors");
        const std::vector<ggml_backend_dev_t> members(&deref(devs, "the list of devices"), devs + n_devs);
        const std::vector<const device::Device*> devices = checked_members(members);

        static std::mutex mutex;
        static auto* const made = new std::list<MetaHandles>;
        const std::lock_guard lock(mutex);
        for (MetaHandles& known : *made) {
            if (known.handle.members == members && known.type.split_state == get_split_state &&
                known.type.split_state_data == get_split_state_ud)
                return &known.handle;
        }
        MetaHandles& handles = made->emplace_back(devices);
        handles.handle.members = members;
        handles.type.split_state = get_split_state;
        handles.type.split_state_data = get_split_state_ud;
        return &handles.handle;
    });
}
