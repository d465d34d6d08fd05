#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "device/device.h"
#include "ggml-backend.h"

// What the opaque pointers of ggml-backend.h point to. Registry entries, devices and buffer types are never freed.

namespace tenon::abi {
class Arenas;
class DirectRunner;
}  // namespace tenon::abi

namespace tenon::runtime {
class Decoder;
}

struct ggml_backend_buffer_type {
    const tenon::device::MemoryKind* kind;
    ggml_backend_dev_t device;
    const char* name;
};

struct ggml_backend_buffer {
    std::shared_ptr<tenon::device::Memory> memory;
    ggml_backend_buffer_type_t buft;
    ggml_backend_buffer_usage usage = GGML_BACKEND_BUFFER_USAGE_ANY;
    /// For an arena: the set that it is one of.
    const tenon::abi::Arenas* arenas = nullptr;
    /// Further buffers that go with this one, for tensors that together exceed the largest allocation.
    std::vector<std::unique_ptr<ggml_backend_buffer>> continuations = {};
};

struct ggml_backend_device {
    const tenon::device::Device* device;
    ggml_backend_reg_t reg;
    /// Devices with the same kind of memory share one buffer type.
    ggml_backend_buffer_type_t buft;
    /// Null for a device without pinned memory.
    ggml_backend_buffer_type_t host_buft = nullptr;
};

struct ggml_backend_reg {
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
};

namespace tenon::abi {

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

/// Throws for a GPU that fails the check of its kernels, which is made on first use.
void require_sound(ggml_backend_dev_t device);

/// The CPU family's answer to ggml_backend_reg_get_proc_address.
void* find_cpu_function(std::string_view name);

ggml_backend_dev_t cpu_device_handle();
ggml_backend_dev_t reference_device_handle();
/// Null if there is none.
ggml_backend_dev_t hexagon_device_handle();

}  // namespace tenon::abi
