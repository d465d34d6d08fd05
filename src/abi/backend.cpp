// Devices, back ends and events.

#include <mutex>
#include <optional>
#include <set>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/tensor.h"
#include "device/bus_address.h"
#include "device/sharded_memory.h"

struct ggml_backend_event {
    /// Null until the event is recorded.
    std::shared_ptr<tenon::device::Backend> backend;
    uint64_t point = 0;
};

namespace tenon::abi {
namespace {

const device::Device& device_of(ggml_backend_dev_t handle) {
    return *deref(handle, "the device").device;
}

ggml_backend_dev_t handle_of(ggml_backend_t backend) {
    return deref(backend, "the back end").device;
}

enum ggml_backend_dev_type type_of(const device::Device& device) {
    switch (device.kind()) {
        case device::DeviceKind::cpu: return GGML_BACKEND_DEVICE_TYPE_CPU;
        case device::DeviceKind::gpu: return GGML_BACKEND_DEVICE_TYPE_GPU;
        case device::DeviceKind::integrated_gpu: return GGML_BACKEND_DEVICE_TYPE_IGPU;
        case device::DeviceKind::meta: return GGML_BACKEND_DEVICE_TYPE_META;
        case device::DeviceKind::accelerator: break;
    }
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

bool can_borrow_host_memory(const device::Device& device) {
    return device.can_access(device::host_memory());
}

/// Null if it has none. Clients may keep the text.
const char* bus_address_of(const device::Device& device) {
    static std::mutex mutex;
    static auto* const texts = new std::set<std::string>;
    const std::lock_guard lock(mutex);
    for (const device::Feature& feature : device.features()) {
        if (feature.name == device::bus_address_name) return texts->insert(feature.value).first->c_str();
    }
    return nullptr;
}

bool can_access(ggml_backend_dev_t handle, ggml_backend_buffer_type_t buft) {
    const ggml_backend_buffer_type& type = deref(buft, "the buffer type");
    return device_of(handle).can_access(*type.kind) ||
           (device::as_sharded(type.kind) != nullptr && type.device == handle);
}

/// Empty for a device of Tenon's own.
std::optional<plugins::DeviceInterface> plugin_of(ggml_backend_dev_t device) {
    ggml_backend_dev_t original = deref(device, "the device").original;
    return original != nullptr ? std::optional(plugins::DeviceInterface(original)) : std::nullopt;
}

}  // namespace

std::unique_ptr<ggml_backend> open_backend(ggml_backend_dev_t device) {
    if (!device->members.empty()) return open_meta_backend(device);
    require_sound(device);
    return std::make_unique<ggml_backend>(device, device_of(device).open());
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

const char* ggml_backend_dev_name(ggml_backend_dev_t device) {
    return guard([&] { return device_of(device).name(); });
}

const char* ggml_backend_dev_description(ggml_backend_dev_t device) {
    return guard([&] { return device_of(device).description(); });
}

enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device) {
    return guard([&] { return type_of(device_of(device)); });
}

void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t* free, size_t* total) {
    guard([&] {
        const device::MemoryUse use = device_of(device).memory_use();
        if (free != nullptr) *free = use.free;
        if (total != nullptr) *total = use.total;
    });
}

void ggml_backend_dev_get_props(ggml_backend_dev_t device, ggml_backend_dev_props* props) {
    guard([&] {
        const device::Device& described = device_of(device);
        if (const auto plugin = plugin_of(device)) {
            deref(props, "the place for the properties") = {};
            plugin->properties(device, props);
            props->caps.buffer_from_host_ptr = props->caps.buffer_from_host_ptr && can_borrow_host_memory(described);
            return;
        }
        const device::MemoryUse use = described.memory_use();
        deref(props, "the place for the properties") = {
            .name = described.name(),
            .description = described.description(),
            .memory_free = use.free,
            .memory_total = use.total,
            .type = type_of(described),
            .device_id = bus_address_of(described),
            .caps = {.async = !described.memory().is_host(),
                     .host_buffer = device->host_buft != nullptr,
                     .buffer_from_host_ptr = can_borrow_host_memory(described),
                     .events = true,
                     .mmap_support = described.kind() != device::DeviceKind::integrated_gpu},
        };
    });
}

ggml_backend_reg_t ggml_backend_dev_backend_reg(ggml_backend_dev_t device) {
    return guard([&] { return deref(device, "the device").reg; });
}

ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t device, const char* params) {
    return guard_reporting<ggml_backend_t>(nullptr, [&] {
        const auto plugin = plugin_of(device);
        return plugin ? plugin->open(device, params) : open_backend(device).release();
    });
}

ggml_backend_buffer_type_t ggml_backend_dev_buffer_type(ggml_backend_dev_t device) {
    return guard([&] {
        const auto plugin = plugin_of(device);
        return plugin ? plugin->buffer_type(device) : device->buft;
    });
}

ggml_backend_buffer_type_t ggml_backend_dev_host_buffer_type(ggml_backend_dev_t device) {
    return guard([&] {
        const auto plugin = plugin_of(device);
        if (!plugin) return device->host_buft;
        return plugin->host_buffer_type != nullptr ? plugin->host_buffer_type(device) : nullptr;
    });
}

ggml_backend_buffer_t ggml_backend_dev_buffer_from_host_ptr(ggml_backend_dev_t device, void* ptr, size_t size,
                                                            size_t /*max_tensor_size*/) {
    return guard_reporting<ggml_backend_buffer_t>(nullptr, [&] {
        const device::Device& user = device_of(device);
        require(can_borrow_host_memory(user), "{} cannot work on the caller's memory", user.name());
        return ggml_backend_cpu_buffer_from_ptr(ptr, size);
    });
}

bool ggml_backend_dev_supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t buft) {
    return guard([&] { return can_access(device, buft); });
}

void ggml_backend_free(ggml_backend_t backend) {
    if (backend != nullptr && is_plugins(backend)) return guard([&] { close_plugins_backend(backend); });
    delete backend;
}

const char* ggml_backend_name(ggml_backend_t backend) {
    // Clients print the name of a back end that they may not have.
    return backend != nullptr ? guard([&] { return handle_of(backend)->device->name(); }) : "NULL";
}

ggml_guid_t ggml_backend_guid(ggml_backend_t backend) {
    if (backend == nullptr) return nullptr;
    return is_plugins(backend) ? plugins::BackendInterface(backend).guid : &backend->device->reg->guid;
}

ggml_backend_dev_t ggml_backend_get_device(ggml_backend_t backend) {
    return guard([&] { return shown(handle_of(backend)); });
}

ggml_backend_buffer_type_t ggml_backend_get_default_buffer_type(ggml_backend_t backend) {
    return guard([&] { return shown(handle_of(backend)->buft); });
}

ggml_backend_buffer_t ggml_backend_alloc_buffer(ggml_backend_t backend, size_t size) {
    return guard_reporting<ggml_backend_buffer_t>(
        nullptr, [&] { return allocate_buffer(handle_of(backend)->buft, size).release(); });
}

size_t ggml_backend_get_alignment(ggml_backend_t backend) {
    return guard([&] { return handle_of(backend)->buft->kind->alignment(); });
}

size_t ggml_backend_get_max_size(ggml_backend_t backend) {
    return guard([&] { return handle_of(backend)->buft->kind->max_size(); });
}

bool ggml_backend_supports_buft(ggml_backend_t backend, ggml_backend_buffer_type_t buft) {
    return guard([&] { return can_access(handle_of(backend), buft); });
}

bool ggml_backend_offload_op(ggml_backend_t backend, const ggml_tensor* op) {
    return guard([&] { return ggml_backend_dev_offload_op(shown(handle_of(backend)), op); });
}

void ggml_backend_synchronize(ggml_backend_t backend) {
    guard([&] {
        device::Backend& stream = *deref(backend, "the back end").backend;
        stream.wait(stream.record());
    });
}

ggml_backend_event_t ggml_backend_event_new(ggml_backend_dev_t device) {
    if (device == nullptr) return nullptr;
    return guard_reporting<ggml_backend_event_t>(nullptr, [] { return new ggml_backend_event; });
}

void ggml_backend_event_free(ggml_backend_event_t event) {
    delete event;
}

void ggml_backend_event_record(ggml_backend_event_t event, ggml_backend_t backend) {
    guard([&] {
        const std::shared_ptr<device::Backend>& stream = deref(backend, "the back end").backend;
        deref(event, "the event") = {stream, stream->record()};
    });
}

void ggml_backend_event_synchronize(ggml_backend_event_t event) {
    guard([&] {
        if (deref(event, "the event").backend) event->backend->wait(event->point);
    });
}

// A queue keeps its own order. For another's event, it is the caller that waits.
void ggml_backend_event_wait(ggml_backend_t backend, ggml_backend_event_t event) {
    if (backend == nullptr || event == nullptr || event->backend != companion(backend)->backend)
        ggml_backend_event_synchronize(event);
}
