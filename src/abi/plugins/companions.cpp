// A plug-in's devices, buffer types and back ends stay the plug-in's own structs, since clients pass them to its
// functions as well as to ours. Each gets a handle of Tenon's when it is first met.

#include <atomic>
#include <map>
#include <mutex>

#include "abi/handles.h"
#include "abi/plugins/device.h"
#include "abi/plugins/memory.h"

namespace tenon::abi {
namespace {

using namespace plugins;

struct Companions {
    /// Making one may take another.
    std::recursive_mutex mutex;
    std::map<ggml_backend_dev_t, ggml_backend_device> devices;
    std::map<ggml_backend_buffer_type_t, ggml_backend_buffer_type> buffer_types;
    std::map<ggml_backend_t, std::unique_ptr<ggml_backend>> backends;
};

Companions& companions() {
    static auto* const all = new Companions;
    return *all;
}

std::atomic<bool> has_met_one = false;

}  // namespace

bool has_plugins() {
    return has_met_one.load(std::memory_order_relaxed);
}

ggml_backend_dev_t companion(ggml_backend_dev_t device) {
    if (device == nullptr || !is_plugins(device)) return device;
    Companions& all = companions();
    const std::lock_guard lock(all.mutex);
    if (const auto known = all.devices.find(device); known != all.devices.end()) return &known->second;
    has_met_one = true;
    ggml_backend_device made(new PluginDevice(device), DeviceInterface(device).reg, nullptr);
    made.original = device;
    return &all.devices.emplace(device, made).first->second;
}

ggml_backend_buffer_type_t companion(ggml_backend_buffer_type_t type) {
    if (type == nullptr || !is_plugins(type)) return type;
    Companions& all = companions();
    const std::lock_guard lock(all.mutex);
    if (const auto known = all.buffer_types.find(type); known != all.buffer_types.end()) return &known->second;
    const auto* const kind = new PluginMemoryKind(type);
    ggml_backend_buffer_type made(kind, companion(BufferTypeInterface(type).device), kind->name());
    made.original = type;
    return &all.buffer_types.emplace(type, made).first->second;
}

ggml_backend_t companion(ggml_backend_t backend) {
    if (backend == nullptr || !is_plugins(backend)) return backend;
    Companions& all = companions();
    const std::lock_guard lock(all.mutex);
    std::unique_ptr<ggml_backend>& known = all.backends[backend];
    if (known) return known.get();
    ggml_backend_device& device = deref(BackendInterface(backend).device, "the plug-in's device");
    device.buft = companion(ggml_backend_dev_buffer_type(device.original));
    known = std::make_unique<ggml_backend>(&device, adopt_backend(backend, *device.device));
    known->original = backend;
    return known.get();
}

void close_plugins_backend(ggml_backend_t backend) {
    companion(backend);
    Companions& all = companions();
    std::unique_lock lock(all.mutex);
    const auto closed = all.backends.extract(backend);
    lock.unlock();
}

}  // namespace tenon::abi
