// Handles for the runtime's devices, and the lists in which clients find them.

#include "runtime/registry.h"

#include <strings.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/plugins/loader.h"
#include "abi/tensor.h"
#include "base/log.h"
#include "device/sharded_memory.h"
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
    /// Those that are found only by name.
    std::vector<ggml_backend_dev_t> unlisted;

    std::mutex checks_mutex;
    /// For each GPU that has been checked: what is wrong with it, or nothing.
    std::map<ggml_backend_dev_t, std::string> faults;

    std::mutex lists_mutex;
    std::deque<device::ShardedMemoryKind> split_kinds;
    std::vector<ggml_backend_reg_t> listed_families;
    std::vector<ggml_backend_dev_t> listed_devices;

    /// Plug-ins call the library as they start.
    std::recursive_mutex search_mutex;
    bool has_begun_search = false;
    std::atomic<bool> has_searched = false;
    bool has_plugins_gpu = false;
    std::set<std::filesystem::path> tried;

    Registry() {
        list(add({"CPU", {&runtime::cpu_device()}}));
        // Plug-ins copy these into their pinned buffer type, so they must not look at their argument.
        plugins::BufferTypeInterface functions;
        functions.name = ggml_backend_buft_name;
        functions.alignment = [](ggml_backend_buffer_type_t) { return device::host_memory().alignment(); };
        functions.is_host = [](ggml_backend_buffer_type_t) { return true; };
        cpu->buft->head = functions.laid_out();
        reference = add({"Reference", {&runtime::reference_device()}})->devices.front();
        unlisted.push_back(reference);
    }

    void search(const std::vector<std::string>& libraries) {
        if (has_searched && libraries.empty()) return;
        const std::lock_guard lock(search_mutex);
        const bool is_first = !std::exchange(has_begun_search, true);
        if (runtime::is_in_job()) {
            if (is_first) join_job();
            has_searched = true;
            return;
        }
        for (const std::string& path : is_first ? plugins::linked_libraries() : std::vector<std::string>{})
            try_plugin(path);
        for (const std::string& path : libraries) try_plugin(path);
        if (!is_first) return;
        for (const runtime::Family& family :
             has_plugins_gpu ? std::span<const runtime::Family>{} : runtime::gpu_families())
            list_before_cpu(add(family));
        if (runtime::hexagon_device() != nullptr) {
            hexagon = add({"HTP", {runtime::hexagon_device()}})->devices.front();
            list_before_cpu(hexagon->reg);
        }
        has_searched = true;
    }

    /// This process's own GPUs are listed as rank 0's. All ranks use Tenon's back ends, so no plug-in is opened.
    void join_job() {
        std::vector<const device::Device*> gpus;
        for (const runtime::Family& family : runtime::gpu_families())
            std::ranges::copy_if(family.devices, std::back_inserter(gpus),
                                 [](auto* gpu) { return check(*gpu).empty(); });
        const runtime::JobDevices job = runtime::join_job(std::move(gpus));
        list_before_cpu(add(job.listed));
        if (!job.spare.devices.empty()) std::ranges::copy(add(job.spare)->devices, std::back_inserter(unlisted));
    }

    /// The program can run without it, on Tenon's own back ends.
    void try_plugin(const std::string& path) {
        if (!tried.insert(std::filesystem::weakly_canonical(path)).second) return;
        try {
            if (plugins::is_wanted(path)) load_plugin(path);
        } catch (const std::exception& error) {
            log_line(LogLevel::warning, error.what());
        }
    }

    ggml_backend_reg_t load_plugin(const std::string& path) {
        const std::lock_guard search_lock(search_mutex);
        ggml_backend_reg_t reg = plugins::open_library(path);
        if (reg == nullptr) return nullptr;
        if (ggml_backend_reg_dev_count(reg) > 0)
            log(LogLevel::info, "Tenon uses the program's own {} back end, from {}", ggml_backend_reg_name(reg), path);
        list_before_cpu(reg);
        const auto is_gpu = [](ggml_backend_dev_t device) {
            return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU ||
                   ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_IGPU;
        };
        if (std::ranges::none_of(devices_of(reg), is_gpu)) return reg;
        // Otherwise a card could be listed twice.
        has_plugins_gpu = true;
        const std::lock_guard lock(lists_mutex);
        for (ggml_backend_reg& own : families) {
            if (is_gpu(own.devices.front())) unlist(&own);
        }
        return reg;
    }

    static std::vector<ggml_backend_dev_t> devices_of(ggml_backend_reg_t reg) {
        std::vector<ggml_backend_dev_t> all(ggml_backend_reg_dev_count(reg));
        for (size_t i = 0; i < all.size(); ++i) all[i] = ggml_backend_reg_dev_get(reg, i);
        return all;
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
            ggml_backend_device& handle = devices.emplace_back(device, &reg, nullptr);
            handle.buft = buffer_type_for(device->memory(), &handle);
            if (const device::MemoryKind* pinned = device->pinned_memory())
                handle.host_buft = buffer_type_for(*pinned, &handle);
            reg.devices.push_back(&handle);
            if (device == &runtime::cpu_device()) cpu = &handle;
        }
        return &reg;
    }

    ggml_backend_buffer_type_t buffer_type_for(const device::MemoryKind& kind, ggml_backend_dev_t first_user) {
        const auto known = std::ranges::find(buffer_types, &kind, &ggml_backend_buffer_type::kind);
        if (known != buffer_types.end()) return &*known;
        return &buffer_types.emplace_back(&kind, first_user, kind.name());
    }

    /// What is wrong with it, or nothing.
    static std::string check(const device::Device& device) {
        try {
            // A rank checks its own.
            if (!device.memory().is_host() && !device.is_remote())
                runtime::check_device(device, runtime::reference_device());
            return {};
        } catch (const Error& error) {
            std::string fault = format("{} is withdrawn, because it failed a check: {}", device.name(), error.what());
            log_line(LogLevel::warning, fault);
            return fault;
        }
    }

    const std::string& fault_of(ggml_backend_dev_t handle) {
        const std::lock_guard lock(checks_mutex);
        const auto [entry, is_new] = faults.try_emplace(handle);
        if (is_new && !is_plugins(handle)) entry->second = check(*handle->device);
        return entry->second;
    }

    bool is_sound(ggml_backend_dev_t handle) { return fault_of(handle).empty(); }

    /// Clients load weights on whatever is listed before they open it, so to list a device is to use it.
    const std::vector<ggml_backend_dev_t>& sound_devices() {
        std::erase_if(listed_devices, [&](ggml_backend_dev_t handle) { return !is_sound(handle); });
        return listed_devices;
    }

    void list(ggml_backend_dev_t device) {
        // Programs must keep the client's nodes from now on, if it is a plug-in's.
        companion(device);
        if (std::ranges::count(listed_devices, device) == 0) listed_devices.push_back(device);
    }

    void list(ggml_backend_reg_t family) {
        if (std::ranges::count(listed_families, family) == 0) listed_families.push_back(family);
        for (ggml_backend_dev_t device : devices_of(family)) list(device);
    }

    void list_before_cpu(ggml_backend_reg_t family) {
        const std::lock_guard lock(lists_mutex);
        list(family);
        std::ranges::stable_partition(listed_families, [&](ggml_backend_reg_t reg) { return reg != cpu->reg; });
        std::ranges::stable_partition(listed_devices, [&](ggml_backend_dev_t device) { return device != cpu; });
    }

    void unlist(ggml_backend_reg_t family) {
        std::erase(listed_families, family);
        std::erase_if(listed_devices, [&](ggml_backend_dev_t device) { return companion(device)->reg == family; });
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
        find_devices();
        const std::lock_guard lock(registry().lists_mutex);
        return body(registry());
    });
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
        ggml_backend& own = deref(backend, "the back end");
        own.abort_callback = callback;
        own.abort_callback_data = data;
        for (const auto& member : own.members) set_abort_callback(member.get(), callback, data);
    });
}

/// For the back ends that stand for others, some of which may be CPUs.
void set_threads(ggml_backend_t backend, int threads) {
    guard([&] {
        ggml_backend& own = deref(backend, "the back end");
        own.n_threads = threads > 0 ? std::min(threads, GGML_MAX_N_THREADS) : default_threads();
        for (const auto& member : own.members) member->n_threads = own.n_threads;
    });
}

/// The CPU and the reference come before.
constexpr size_t first_gpu_place = 2;

/// The function that clients look up is not told its family, so there is one for each place in the registry.
template <size_t place>
ggml_backend_buffer_type_t split_type_of_family(int main_device, const float* shares) {
    return guard([&] { return split_buffer_type(&registry().families[first_gpu_place + place], main_device, shares); });
}

void* find_split_function(ggml_backend_reg_t reg) {
    constexpr std::array functions{split_type_of_family<0>, split_type_of_family<1>, split_type_of_family<2>};
    size_t place = first_gpu_place;
    while (&registry().families[place] != reg) ++place;
    return reinterpret_cast<void*>(functions.at(place - first_gpu_place));
}

}  // namespace

void find_devices(const std::vector<std::string>& libraries) {
    registry().search(libraries);
}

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
    std::vector<device::ShardedMemoryKind::Share> wanted;
    for (size_t i = 0; i < devices.size(); ++i) {
        const device::Device& device = *devices[i]->device;
        const double weight = given ? shares[i] : static_cast<double>(device.memory_use().total);
        if (weight != 0 && all.is_sound(devices[i])) wanted.push_back({&device, weight});
    }

    const std::lock_guard lock(all.lists_mutex);
    const auto known = std::ranges::find_if(all.split_kinds, [&](const device::ShardedMemoryKind& kind) {
        return kind.main() == main->device && kind.shares() == wanted;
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
    find_devices();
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
        return find(all.listed_families,
                    [&](ggml_backend_reg_t reg) { return same_name(ggml_backend_reg_name(reg), name); });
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
            return same_name(ggml_backend_dev_name(handle), name) && all.is_sound(handle);
        };
        ggml_backend_dev_t unlisted = find(all.unlisted, matches);
        return unlisted != nullptr ? unlisted : find(all.listed_devices, matches);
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
    if (reg == nullptr) return;
    with_lists([&](Registry& all) {
        if (is_plugins(reg)) plugins::require_api_version(reg);
        all.list(reg);
    });
}

void ggml_backend_device_register(ggml_backend_dev_t device) {
    if (device != nullptr) with_lists([&](Registry& all) { all.list(device); });
}

void ggml_backend_unload(ggml_backend_reg_t reg) {
    with_lists([&](Registry& all) { all.unlist(reg); });
}

ggml_backend_reg_t ggml_backend_load(const char* path) {
    return guard_reporting<ggml_backend_reg_t>(nullptr, [&] {
        const std::string library = &deref(path, "the path");
        if (std::filesystem::path(library).filename().string().starts_with("libggml-cpu"))
            return cpu_device_handle()->reg;
        find_devices();
        return registry().load_plugin(library);
    });
}

void ggml_backend_load_all() {
    ggml_backend_load_all_from_path(nullptr);
}

void ggml_backend_load_all_from_path(const char* dir_path) {
    guard([&] { find_devices(plugins::loadable_libraries(dir_path)); });
}

const char* ggml_backend_reg_name(ggml_backend_reg_t reg) {
    return guard([&] {
        return is_plugins(&deref(reg, "the registry entry")) ? plugins::RegistryInterface(reg).name(reg) : reg->name;
    });
}

size_t ggml_backend_reg_dev_count(ggml_backend_reg_t reg) {
    return guard([&] {
        return is_plugins(&deref(reg, "the registry entry")) ? plugins::RegistryInterface(reg).device_count(reg)
                                                             : reg->devices.size();
    });
}

ggml_backend_dev_t ggml_backend_reg_dev_get(ggml_backend_reg_t reg, size_t index) {
    return guard([&] {
        return is_plugins(&deref(reg, "the registry entry")) ? plugins::RegistryInterface(reg).device(reg, index)
                                                             : at(reg->devices, index, "device");
    });
}

void* ggml_backend_reg_get_proc_address(ggml_backend_reg_t reg, const char* name) {
    return guard([&]() -> void* {
        if (is_plugins(&deref(reg, "the registry entry"))) {
            const plugins::RegistryInterface plugin(reg);
            return plugin.find_function != nullptr ? plugin.find_function(reg, &deref(name, "the name")) : nullptr;
        }
        const device::Device& first = *reg->devices.front()->device;
        const std::string_view wanted = &deref(name, "the name");
        if (wanted == "ggml_backend_get_features") return reinterpret_cast<void*>(features_of);
        if (wanted == "ggml_backend_set_abort_callback") return reinterpret_cast<void*>(set_abort_callback);
        const bool is_meta = first.kind() == device::DeviceKind::meta;
        if (wanted == "ggml_backend_set_n_threads" && (is_meta || first.is_remote()))
            return reinterpret_cast<void*>(set_threads);
        if (wanted == "ggml_backend_split_buffer_type" && !is_meta && !first.memory().is_host())
            return find_split_function(reg);
        return first.kind() == device::DeviceKind::cpu ? find_cpu_function(wanted) : nullptr;
    });
}
