// Handles for the runtime's devices, and the lists in which clients find them.

#include "runtime/registry.h"

#include <strings.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/tensor.h"
#include "base/log.h"
#include "device/split_memory.h"
#include "ggml-cpu.h"
#include "runtime/self_check.h"

namespace tenon::abi {
namespace {

struct Registry {
    // Deques, because clients hold pointers into them.
    std::deque<ggml_backend_reg> families;
    std::deque<ggml_backend_device> devices;
    std::deque<ggml_backend_buffer_type> buffer_types;
    ggml_backend_dev_t cpu = nullptr;
    ggml_backend_dev_t hexagon = nullptr;
    /// Never listed unless the client asks, since clients use whatever is listed.
    ggml_backend_dev_t reference = nullptr;

    std::mutex checks_mutex;
    /// For each GPU that has been checked: what is wrong with it, or nothing.
    std::map<ggml_backend_dev_t, std::string> faults;

    std::mutex lists_mutex;
    std::deque<device::SplitMemoryKind> split_kinds;
    std::vector<ggml_backend_reg_t> listed_families;
    std::vector<ggml_backend_dev_t> listed_devices;

    Registry() {
        for (const runtime::Family& family : runtime::families()) list(add(family));
        reference = add({"Reference", {&runtime::reference_device()}})->devices.front();
    }

    ggml_backend_reg_t add(const runtime::Family& family) {
        ggml_backend_reg& reg = families.emplace_back();
        reg.name = family.name;
        format("tenon/{}", family.name).copy(reinterpret_cast<char*>(reg.guid), sizeof reg.guid);
        reg.features = family.devices.front()->features();
        for (const device::Feature& feature : reg.features) {
            reg.feature_list.push_back({feature.name.c_str(), feature.value.c_str()});
        }
        reg.feature_list.push_back({nullptr, nullptr});

        for (const device::Device* device : family.devices) {
            ggml_backend_device& handle = devices.emplace_back(ggml_backend_device{device, &reg, nullptr});
            handle.buft = buffer_type_for(device->memory(), &handle);
            if (const device::MemoryKind* pinned = device->pinned_memory())
                handle.host_buft = buffer_type_for(*pinned, &handle);
            reg.devices.push_back(&handle);
            if (device == &runtime::cpu_device()) cpu = &handle;
            if (device == runtime::hexagon_device()) hexagon = &handle;
        }
        return &reg;
    }

    ggml_backend_buffer_type_t buffer_type_for(const device::MemoryKind& kind, ggml_backend_dev_t first_user) {
        const auto known = std::ranges::find(buffer_types, &kind, &ggml_backend_buffer_type::kind);
        if (known != buffer_types.end()) return &*known;
        return &buffer_types.emplace_back(ggml_backend_buffer_type{&kind, first_user, kind.name()});
    }

    const std::string& fault_of(ggml_backend_dev_t handle) {
        const std::lock_guard lock(checks_mutex);
        const auto [entry, is_new] = faults.try_emplace(handle);
        if (!is_new || handle->device->memory().is_host()) return entry->second;
        try {
            runtime::check_device(*handle->device, runtime::reference_device());
        } catch (const Error& error) {
            entry->second =
                format("{} is withdrawn, because it failed a check: {}", handle->device->name(), error.what());
            log_line(LogLevel::warning, entry->second);
        }
        return entry->second;
    }

    bool is_sound(ggml_backend_dev_t handle) { return fault_of(handle).empty(); }

    /// Clients load weights on whatever is listed before they open it, so to list a device is to use it.
    const std::vector<ggml_backend_dev_t>& sound_devices() {
        std::erase_if(listed_devices, [&](ggml_backend_dev_t handle) { return !is_sound(handle); });
        return listed_devices;
    }

    void list(ggml_backend_dev_t device) {
        if (std::ranges::count(listed_devices, device) == 0) listed_devices.push_back(device);
    }

    void list(ggml_backend_reg_t family) {
        if (std::ranges::count(listed_families, family) == 0) listed_families.push_back(family);
        for (ggml_backend_dev_t device : family->devices) list(device);
    }
};

// Never destroyed, because clients free back ends from their own static destructors.
Registry& registry() {
    static auto* const instance = new Registry;
    return *instance;
}

template <class Body>
auto with_lists(Body body) {
    return guard([&] {
        const std::lock_guard lock(registry().lists_mutex);
        return body(registry());
    });
}

/// A plug-in's handle points to ggml's private structs, not ours.
template <class T>
T* require_ours(const std::deque<T>& ours, T* handle) {
    require(std::ranges::any_of(ours, [&](const T& own) { return &own == handle; }),
            "back-end plug-ins are not supported by Tenon: only its own back ends can be registered");
    return handle;
}

template <class Handle>
Handle at(const std::vector<Handle>& handles, size_t index, const char* what) {
    require(index < handles.size(), "there is no {} {}: there are {}", what, index, handles.size());
    return handles[index];
}

template <class Handle, class Predicate>
Handle find(const std::vector<Handle>& handles, Predicate matches) {
    const auto found = std::ranges::find_if(handles, matches);
    return found != handles.end() ? *found : nullptr;
}

bool same_name(const char* ours, const char* wanted) {
    return wanted != nullptr && strcasecmp(ours, wanted) == 0;
}

ggml_backend_t init_if_found(ggml_backend_dev_t device, const char* params) {
    return device != nullptr ? ggml_backend_dev_init(device, params) : nullptr;
}

ggml_backend_feature* features_of(ggml_backend_reg_t reg) {
    return guard([&] { return deref(reg, "the registry entry").feature_list.data(); });
}

void set_abort_callback(ggml_backend_t backend, ggml_abort_callback callback, void* data) {
    guard([&] {
        deref(backend, "the back end").abort_callback = callback;
        backend->abort_callback_data = data;
    });
}

/// The function that clients look up is not told its family, so there is one for each place in the registry.
template <size_t place>
ggml_backend_buffer_type_t split_type_of_family(int main_device, const float* shares) {
    return guard([&] { return split_buffer_type(&registry().families[place], main_device, shares); });
}

void* find_split_function(ggml_backend_reg_t reg) {
    constexpr std::array functions{split_type_of_family<0>, split_type_of_family<1>, split_type_of_family<2>};
    size_t place = 0;
    while (&registry().families[place] != reg) ++place;
    return reinterpret_cast<void*>(functions.at(place));
}

}  // namespace

void require_sound(ggml_backend_dev_t device) {
    const std::string& fault = registry().fault_of(device);
    require(fault.empty(), "{}", fault);
}

ggml_backend_buffer_type_t split_buffer_type(ggml_backend_reg_t family, int main_device, const float* shares) {
    const std::vector<ggml_backend_dev_t>& devices = deref(family, "the registry entry").devices;
    ggml_backend_dev_t main = at(devices, main_device, "device");
    const bool given =
        shares != nullptr && std::any_of(shares, shares + devices.size(), [](float x) { return x != 0; });
    Registry& all = registry();
    std::vector<device::SplitMemoryKind::Share> wanted;
    for (size_t i = 0; i < devices.size(); ++i) {
        const device::Device& device = *devices[i]->device;
        const double weight = given ? shares[i] : static_cast<double>(device.memory_use().total);
        if (weight != 0 && all.is_sound(devices[i])) wanted.push_back({&device, weight});
    }

    const std::lock_guard lock(all.lists_mutex);
    const auto known = std::ranges::find_if(all.split_kinds, [&](const device::SplitMemoryKind& kind) {
        return &kind.main() == main->device && kind.shares() == wanted;
    });
    return all.buffer_type_for(
        known != all.split_kinds.end() ? *known : all.split_kinds.emplace_back(*main->device, wanted), main);
}

ggml_backend_dev_t cpu_device_handle() {
    return registry().cpu;
}

ggml_backend_dev_t reference_device_handle() {
    return registry().reference;
}

ggml_backend_dev_t hexagon_device_handle() {
    return registry().hexagon;
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

size_t ggml_backend_reg_count() {
    return with_lists([](Registry& all) { return all.listed_families.size(); });
}

ggml_backend_reg_t ggml_backend_reg_get(size_t index) {
    return with_lists([&](Registry& all) { return at(all.listed_families, index, "registry entry"); });
}

ggml_backend_reg_t ggml_backend_reg_by_name(const char* name) {
    return with_lists([&](Registry& all) {
        return find(all.listed_families, [&](ggml_backend_reg_t reg) { return same_name(reg->name, name); });
    });
}

size_t ggml_backend_dev_count() {
    return with_lists([](Registry& all) { return all.sound_devices().size(); });
}

ggml_backend_dev_t ggml_backend_dev_get(size_t index) {
    return with_lists([&](Registry& all) { return at(all.sound_devices(), index, "device"); });
}

ggml_backend_dev_t ggml_backend_dev_by_name(const char* name) {
    return with_lists([&](Registry& all) {
        const auto matches = [&](ggml_backend_dev_t handle) {
            return same_name(handle->device->name(), name) && all.is_sound(handle);
        };
        return matches(all.reference) ? all.reference : find(all.listed_devices, matches);
    });
}

ggml_backend_dev_t ggml_backend_dev_by_type(enum ggml_backend_dev_type type) {
    return with_lists([&](Registry& all) {
        return find(all.listed_devices, [&](ggml_backend_dev_t handle) {
            return ggml_backend_dev_type(handle) == type && all.is_sound(handle);
        });
    });
}

ggml_backend_t ggml_backend_init_by_name(const char* name, const char* params) {
    return init_if_found(ggml_backend_dev_by_name(name), params);
}

ggml_backend_t ggml_backend_init_by_type(enum ggml_backend_dev_type type, const char* params) {
    return init_if_found(ggml_backend_dev_by_type(type), params);
}

ggml_backend_t ggml_backend_init_best() {
    for (const auto type :
         {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU, GGML_BACKEND_DEVICE_TYPE_CPU}) {
        if (ggml_backend_t backend = ggml_backend_init_by_type(type, nullptr)) return backend;
    }
    return nullptr;
}

void ggml_backend_register(ggml_backend_reg_t reg) {
    if (reg != nullptr) with_lists([&](Registry& all) { all.list(require_ours(all.families, reg)); });
}

void ggml_backend_device_register(ggml_backend_dev_t device) {
    if (device != nullptr) with_lists([&](Registry& all) { all.list(require_ours(all.devices, device)); });
}

void ggml_backend_unload(ggml_backend_reg_t reg) {
    with_lists([&](Registry& all) {
        std::erase(all.listed_families, reg);
        std::erase_if(all.listed_devices, [&](ggml_backend_dev_t device) { return device->reg == reg; });
    });
}

void ggml_backend_load_all() {}

void ggml_backend_load_all_from_path(const char* /*dir_path*/) {}

const char* ggml_backend_reg_name(ggml_backend_reg_t reg) {
    return guard([&] { return deref(reg, "the registry entry").name; });
}

size_t ggml_backend_reg_dev_count(ggml_backend_reg_t reg) {
    return guard([&] { return deref(reg, "the registry entry").devices.size(); });
}

ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t reg, size_t index) {
    return guard([&] { return at(deref(reg, "the registry entry").devices, index, "device"); });
}

void* ggml_backend_reg_get_proc_address(ggml_backend_reg_t reg, const char* name) {
    return guard([&]() -> void* {
        const device::Device& first = *deref(reg, "the registry entry").devices.front()->device;
        const std::string_view wanted = &deref(name, "the name");
        if (wanted == "ggml_backend_get_features") return reinterpret_cast<void*>(features_of);
        if (wanted == "ggml_backend_set_abort_callback") return reinterpret_cast<void*>(set_abort_callback);
        if (wanted == "ggml_backend_split_buffer_type" && !first.memory().is_host()) return find_split_function(reg);
        return first.kind() == device::DeviceKind::cpu ? find_cpu_function(wanted) : nullptr;
    });
}
