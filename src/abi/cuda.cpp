#include <algorithm>
#include <cstdio>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/plugins/loader.h"
#include "abi/tensor.h"
#include "ggml-cuda.h"
#include "runtime/registry.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

/// What `use` makes of the device. If there is none or `use` fails, that is logged, and the result is zero.
template <class Use>
auto with_device(int index, Use use) {
    return guard_reporting(decltype(use(nullptr)){}, [&] {
        const int count = ggml_backend_cuda_get_device_count();
        require(index >= 0 && index < count, "there is no CUDA device {}: there are {}", index, count);
        return use(ggml_backend_reg_dev_get(ggml_backend_cuda_reg(), index));
    });
}

void add_up_everywhere(std::span<const ggml_backend_t> backends, std::span<ggml_tensor* const> tensors) {
    for (const ggml_tensor* tensor : tensors) {
        require(deref(tensor, "a tensor").type == GGML_TYPE_F32 && tensor->data != nullptr &&
                    ggml_is_contiguous(tensor) && ggml_are_same_shape(tensor, tensors[0]),
                "allreduce: {} must have memory, and be contiguous, F32 and of the first tensor's shape",
                label(*tensor));
    }
    for (ggml_backend_t backend : backends) {
        device::Backend& queue = *deref(backend, "a back end").backend;
        queue.wait(queue.record());
    }
    std::vector<float> sums(ggml_nelements(tensors[0]));
    std::vector<float> part(sums.size());
    for (const ggml_tensor* tensor : tensors) {
        ggml_backend_tensor_get(tensor, part.data(), 0, ggml_nbytes(tensor));
        std::ranges::transform(sums, part, sums.begin(), std::plus());
    }
    for (ggml_tensor* tensor : tensors) ggml_backend_tensor_set(tensor, sums.data(), 0, ggml_nbytes(tensor));
}

}  // namespace

ggml_backend_reg_t ggml_backend_cuda_reg() {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_reg);
    return ggml_backend_reg_by_name(GGML_CUDA_NAME);
}

int ggml_backend_cuda_get_device_count() {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_get_device_count);
    ggml_backend_reg_t reg = ggml_backend_cuda_reg();
    return reg != nullptr ? static_cast<int>(ggml_backend_reg_dev_count(reg)) : 0;
}

void ggml_backend_cuda_get_device_description(int device, char* description, size_t description_size) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_get_device_description, device, description, description_size);
    const char* const text = with_device(device, ggml_backend_dev_description);
    if (description != nullptr) std::snprintf(description, description_size, "%s", text != nullptr ? text : "");
}

void ggml_backend_cuda_get_device_memory(int device, size_t* free, size_t* total) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_get_device_memory, device, free, total);
    const device::MemoryUse use =
        with_device(device, [](ggml_backend_dev_t found) { return found->device->memory_use(); });
    if (free != nullptr) *free = use.free;
    if (total != nullptr) *total = use.total;
}

ggml_backend_t ggml_backend_cuda_init(int device) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_init, device);
    return with_device(device, [](ggml_backend_dev_t found) { return open_backend(found).release(); });
}

bool ggml_backend_is_cuda(ggml_backend_t backend) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_is_cuda, backend);
    return backend != nullptr && companion(backend)->device->reg == ggml_backend_cuda_reg();
}

bool ggml_backend_cuda_allreduce_tensor(ggml_backend_t* backends, ggml_tensor** tensors, size_t n_backends) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_allreduce_tensor, backends, tensors, n_backends);
    return guard_reporting(false, [&] {
        require(n_backends > 0 && backends != nullptr && tensors != nullptr, "allreduce: there are no tensors");
        add_up_everywhere({backends, n_backends}, {tensors, n_backends});
        return true;
    });
}

ggml_backend_buffer_type_t ggml_backend_cuda_buffer_type(int device) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_buffer_type, device);
    return with_device(device, ggml_backend_dev_buffer_type);
}

ggml_backend_buffer_type_t ggml_backend_cuda_split_buffer_type(int main_device, const float* tensor_split) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_split_buffer_type, main_device, tensor_split);
    return with_device(main_device, [&](ggml_backend_dev_t main) {
        require(!is_plugins(main), "the program's own CUDA back end does not split rows");
        return split_buffer_type(main->reg, main_device, tensor_split);
    });
}

ggml_backend_buffer_type_t ggml_backend_cuda_host_buffer_type() {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_host_buffer_type);
    ggml_backend_reg_t reg = ggml_backend_cuda_reg();
    return reg != nullptr ? reg->devices.front()->host_buft : ggml_backend_cpu_buffer_type();
}

void* ggml_cuda_host_malloc(size_t size) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_cuda_host_malloc, size);
    return runtime::cuda_pinning() != nullptr ? runtime::cuda_pinning()->allocate(size) : nullptr;
}

void ggml_cuda_host_free(void* ptr) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_cuda_host_free, ptr);
    if (ptr != nullptr && runtime::cuda_pinning() != nullptr) runtime::cuda_pinning()->free(ptr);
}

bool ggml_backend_cuda_register_host_buffer(void* buffer, size_t size) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_register_host_buffer, buffer, size);
    return runtime::cuda_pinning() != nullptr && runtime::cuda_pinning()->pin(buffer, size);
}

void ggml_backend_cuda_unregister_host_buffer(void* buffer) {
    TENON_PASS_TO_PLUGIN("cuda", ggml_backend_cuda_unregister_host_buffer, buffer);
    if (runtime::cuda_pinning() != nullptr) runtime::cuda_pinning()->unpin(buffer);
}
