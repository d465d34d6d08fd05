#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "abi/plugins/interface.h"
#include "abi/tensor.h"
#include "base/thread_pool.h"
#include "device/device.h"
#include "device/ownership.h"
#include "ggml-backend.h"

// What the opaque pointers of ggml-backend.h point to. Registry entries, devices and buffer types are never freed.
// Each begins with what a plug-in reads of ggml's struct, which also tells it from a plug-in's own. One of those has a
// companion of ours, whose `original` it is.

namespace tenon::abi {
class Arenas;
class DirectRunner;
}  // namespace tenon::abi

namespace tenon::runtime {
class Decoder;
}

struct ggml_backend_buffer_type {
    ggml_backend_buffer_type(const tenon::device::MemoryKind* memory, ggml_backend_dev_t owner, const char* shown_name)
        : kind(memory), device(owner), name(shown_name) {}

    tenon::abi::plugins::BufferTypeInterface::Row head{reinterpret_cast<void*>(ggml_backend_buft_name)};
    const tenon::device::MemoryKind* kind;
    ggml_backend_dev_t device;
    const char* name;
    ggml_backend_buffer_type_t original = nullptr;
    /// For a meta device's: how the client wants each tensor divided.
    ggml_backend_meta_get_split_state_t split_state = nullptr;
    void* split_state_data = nullptr;
};

/// Plug-ins have theirs made by us, so they need no companions.
struct ggml_backend_buffer {
    ggml_backend_buffer(std::shared_ptr<tenon::device::Memory> bytes, ggml_backend_buffer_type_t type);

    /// Also tells the memory, which is new whenever an arena has grown.
    void set_usage(ggml_backend_buffer_usage new_usage);

    tenon::abi::plugins::BufferHead head;
    std::shared_ptr<tenon::device::Memory> memory;
    ggml_backend_buffer_type_t buft;
    ggml_backend_buffer_usage usage = GGML_BACKEND_BUFFER_USAGE_ANY;
    /// For an arena: the set that it is one of.
    const tenon::abi::Arenas* arenas = nullptr;
    /// Further buffers that go with this one, for tensors that together exceed the largest allocation.
    std::vector<std::unique_ptr<ggml_backend_buffer>> continuations = {};
};

struct ggml_backend_device {
    ggml_backend_device(const tenon::device::Device* processor, ggml_backend_reg_t family,
                        ggml_backend_buffer_type_t type)
        : device(processor), reg(family), buft(type) {}

    decltype(&ggml_backend_dev_name) get_name = ggml_backend_dev_name;
    const tenon::device::Device* device;
    ggml_backend_reg_t reg;
    /// Devices with the same kind of memory share one buffer type. A plug-in's has it once a back end is open.
    ggml_backend_buffer_type_t buft;
    /// Null for a device without pinned memory.
    ggml_backend_buffer_type_t host_buft = nullptr;
    ggml_backend_dev_t original = nullptr;
    /// Those of a meta device.
    std::vector<ggml_backend_dev_t> members;
};

/// A plug-in's needs no companion.
struct ggml_backend_reg {
    /// No version of ggml's API.
    static constexpr int own_version = -1;

    int api_version = own_version;
    const char* name;
    std::vector<ggml_backend_dev_t> devices;
    ggml_guid guid;
    /// `feature_list` points into `features`, and ends with a null name.
    std::vector<tenon::device::Feature> features;
    std::vector<ggml_backend_feature> feature_list;
};

struct ggml_threadpool {
    tenon::ThreadPool pool;
    int n_threads;
    /// How many are in its mask.
    int cpus = 0;
};

struct ggml_backend {
    ggml_backend(ggml_backend_dev_t owner, std::shared_ptr<tenon::device::Backend> stream)
        : device(owner), backend(std::move(stream)) {}

    /// Plug-ins compare it with their own.
    ggml_guid_t guid = &no_guid;
    decltype(&ggml_backend_name) get_name = ggml_backend_name;
    ggml_backend_dev_t device;
    std::shared_ptr<tenon::device::Backend> backend;
    /// How many were available when it was opened.
    int cpus = tenon::available_cpus();
    int n_threads = tenon::default_threads();
    ggml_threadpool* threadpool = nullptr;
    ggml_abort_callback abort_callback = nullptr;
    void* abort_callback_data = nullptr;
    bool use_ref = false;
    /// Computes graphs that arrive already allocated. Made on first use.
    std::shared_ptr<tenon::abi::DirectRunner> direct = nullptr;
    /// The graph that ggml-hexagon.h steps through, if one has been compiled.
    std::shared_ptr<tenon::runtime::Decoder> decoder = nullptr;
    ggml_backend_t original = nullptr;
    /// For a meta device's: one on each of its members. A scheduler gives the work to these.
    std::vector<std::unique_ptr<ggml_backend>> members;

    static inline ggml_guid no_guid{};
};

namespace tenon::abi {

// These take no null pointer, and read only the first words.
inline bool is_plugins(ggml_backend_reg_t reg) {
    return reg->api_version != ggml_backend_reg::own_version;
}
inline bool is_plugins(ggml_backend_dev_t device) {
    return device->get_name != ggml_backend_dev_name;
}
inline bool is_plugins(ggml_backend_buffer_type_t type) {
    return type->head[0] != reinterpret_cast<void*>(ggml_backend_buft_name);
}
inline bool is_plugins(ggml_backend_t backend) {
    return backend->get_name != ggml_backend_name;
}

/// Tenon's handle for one that came from outside. Null stays null.
ggml_backend_dev_t companion(ggml_backend_dev_t device);
ggml_backend_buffer_type_t companion(ggml_backend_buffer_type_t type);
ggml_backend_t companion(ggml_backend_t backend);

/// The way back: what clients and plug-ins are given.
template <class Handle>
Handle* shown(Handle* handle) {
    return handle != nullptr && handle->original != nullptr ? handle->original : handle;
}

// As for any pointer, but they give the companion.
inline ggml_backend_device& deref(ggml_backend_dev_t device, const char* what) {
    return deref<ggml_backend_device>(companion(device), what);
}
inline ggml_backend_buffer_type& deref(ggml_backend_buffer_type_t type, const char* what) {
    return deref<ggml_backend_buffer_type>(companion(type), what);
}
inline ggml_backend& deref(ggml_backend_t backend, const char* what) {
    return deref<ggml_backend>(companion(backend), what);
}

/// Whether any plug-in's device has been met, so that Programs must keep the client's nodes.
bool has_plugins();
void close_plugins_backend(ggml_backend_t backend);

/// Opens the plug-ins that the program is linked with and those in `libraries`. The first call also opens Tenon's own
/// GPUs, unless those plug-ins have any.
void find_devices(const std::vector<std::string>& libraries = {});

/// Throws OutOfMemory.
std::unique_ptr<ggml_backend_buffer> allocate_buffer(ggml_backend_buffer_type_t buft, size_t size);

/// Where in the buffer the tensor would begin if its data were at `address`. Throws unless it lies wholly inside.
size_t offset_in(const ggml_backend_buffer& buffer, const ggml_tensor& tensor, const void* address);

/// Give a tensor its place: `address` in `buffer`, or for a view, inside its source. They throw if it does not fit.
void place_tensor(ggml_backend_buffer& buffer, ggml_tensor& tensor, void* address);
void place_view(ggml_tensor& view);

/// Places the tensors that lack memory in one new buffer; null if none needs any. Throws OutOfMemory.
std::unique_ptr<ggml_backend_buffer> allocate_tensors(std::span<ggml_tensor* const> tensors,
                                                      ggml_backend_buffer_type_t buft);
std::unique_ptr<ggml_backend_buffer> allocate_tensors(ggml_context& context, ggml_backend_buffer_type_t buft);

/// Copies between tensors of one layout, on any devices.
void copy_tensor(const ggml_tensor& source, ggml_tensor& destination);

std::unique_ptr<ggml_backend> open_backend(ggml_backend_dev_t device);

/// The type whose matrices have their rows divided among a family's devices, by one share for each device. Without
/// shares, or if all are 0, they go by the devices' memory.
ggml_backend_buffer_type_t split_buffer_type(ggml_backend_reg_t family, int main_device, const float* shares);

std::unique_ptr<ggml_backend> open_meta_backend(ggml_backend_dev_t device);

/// How a tensor is divided in a buffer type of sharded memory.
device::Ownership ownership_in(const ggml_backend_buffer_type& type, const ggml_tensor& tensor);

/// Throws for a GPU that fails the check of its kernels, which is made on first use.
void require_sound(ggml_backend_dev_t device);

/// The CPU family's answer to ggml_backend_reg_get_proc_address.
void* find_cpu_function(std::string_view name);

ggml_backend_dev_t cpu_device_handle();
ggml_backend_dev_t reference_device_handle();
/// Null if there is none.
ggml_backend_dev_t hexagon_device_handle();

}  // namespace tenon::abi
