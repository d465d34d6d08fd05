// Moving bytes into, out of and between tensors.

#include <algorithm>
#include <vector>

#include "abi/boundary.h"
#include "abi/compute/arena.h"
#include "abi/handles.h"
#include "abi/tensor.h"

namespace tenon::abi {
namespace {

/// Whether the client has pointed a tensor of a host buffer at memory of its own, as ggml allows.
bool has_left(const ggml_backend_buffer& buffer, const ggml_tensor& tensor) {
    const size_t offset = reinterpret_cast<uintptr_t>(tensor.data) - reinterpret_cast<uintptr_t>(buffer.memory->base());
    return offset >= buffer.memory->size() && buffer.buft->kind->is_host() &&
           planned_arena(tensor.view_src != nullptr ? *tensor.view_src : tensor) == nullptr;
}

/// A tensor's bytes, wherever they are.
class Storage {
public:
    explicit Storage(const ggml_tensor& tensor) {
        if (tensor.data == nullptr) fail("{} has no memory: allocate it first", label(tensor));
        const ggml_backend_buffer* const buffer = tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
        if (buffer == nullptr || has_left(*buffer, tensor)) {
            borrowed_ = device::borrow_host_memory(tensor.data, bytes_of(tensor));
            memory_ = borrowed_.get();
        } else {
            start_ = offset_in(*buffer, tensor, tensor.data);
            memory_ = buffer->memory.get();
            is_host_ = buffer->buft->kind->is_host();
        }
    }

    bool is_host() const { return is_host_; }
    void write(size_t offset, const void* source, size_t bytes) { memory_->write(start_ + offset, source, bytes); }
    void read(size_t offset, void* target, size_t bytes) const { memory_->read(start_ + offset, target, bytes); }
    void fill(size_t offset, uint8_t value, size_t bytes) { memory_->fill(start_ + offset, value, bytes); }

    bool copy_on_device(const Storage& source, size_t bytes) {
        const bool overlaps =
            memory_ == source.memory_ && start_ < source.start_ + bytes && source.start_ < start_ + bytes;
        return !overlaps && memory_->copy_on_device(start_, *source.memory_, source.start_, bytes);
    }

private:
    std::unique_ptr<device::Memory> borrowed_;
    device::Memory* memory_;
    size_t start_ = 0;
    bool is_host_ = true;
};

/// `count` runs of `bytes` bytes in a tensor, `stride` apart.
struct Runs {
    size_t offset;
    size_t bytes;
    size_t count = 1;
    size_t stride = 0;
};

/// Checks all the runs, then calls `action(storage, offset, run)` for each.
template <class Action>
void for_each_run(const char* verb, const ggml_tensor* pointer, const Runs& runs, Action action) {
    const ggml_tensor& tensor = deref(pointer, "the tensor");
    if (runs.bytes == 0 || runs.count == 0) return;
    const size_t available = bytes_of(tensor);
    size_t last = 0;
    if (__builtin_mul_overflow(runs.count - 1, runs.stride, &last) ||
        __builtin_add_overflow(last, runs.offset, &last)) {
        last = SIZE_MAX;
    }
    if (last > available || runs.bytes > available - last) {
        fail("cannot {} {} bytes at offset {} of {}, which has {} bytes", verb, Grouped{runs.bytes}, Grouped{last},
             label(tensor), Grouped{available});
    }
    Storage storage(tensor);
    for (size_t run = 0; run < runs.count; ++run) action(storage, runs.offset + run * runs.stride, run);
}

void fill(const ggml_tensor* tensor, uint8_t value, size_t offset, size_t bytes) {
    for_each_run("fill", tensor, {offset, bytes},
                 [&](Storage& storage, size_t at, size_t /*run*/) { storage.fill(at, value, bytes); });
}

}  // namespace

void copy_tensor(const ggml_tensor& source, ggml_tensor& destination) {
    if (layout_of(source) != layout_of(destination)) {
        fail("cannot copy {} to {}: types, shapes and strides must all agree", label(source), label(destination));
    }
    const size_t bytes = bytes_of(source);
    if (bytes == 0 || &source == &destination) return;
    const Storage from(source);
    Storage to(destination);
    if (from.is_host()) return to.write(0, source.data, bytes);
    if (to.is_host()) return from.read(0, destination.data, bytes);
    if (to.copy_on_device(from, bytes)) return;
    std::vector<std::byte> staging(std::min<size_t>(bytes, 16 << 20));
    for (size_t done = 0; done < bytes; done += staging.size()) {
        const size_t part = std::min(staging.size(), bytes - done);
        from.read(done, staging.data(), part);
        to.write(done, staging.data(), part);
    }
}

}  // namespace tenon::abi

using namespace tenon::abi;

void ggml_backend_tensor_set_2d(ggml_tensor* tensor, const void* data, size_t offset, size_t size, size_t n_copies,
                                size_t stride_tensor, size_t stride_data) {
    guard([&] {
        const auto* const bytes = static_cast<const std::byte*>(data);
        for_each_run("write", tensor, {offset, size, n_copies, stride_tensor}, [&](Storage& to, size_t at, size_t run) {
            to.write(at, &deref(bytes, "the data") + run * stride_data, size);
        });
    });
}

void ggml_backend_tensor_get_2d(const ggml_tensor* tensor, void* data, size_t offset, size_t size, size_t n_copies,
                                size_t stride_tensor, size_t stride_data) {
    guard([&] {
        auto* const bytes = static_cast<std::byte*>(data);
        for_each_run("read", tensor, {offset, size, n_copies, stride_tensor},
                     [&](Storage& from, size_t at, size_t run) {
                         from.read(at, &deref(bytes, "the data") + run * stride_data, size);
                     });
    });
}

void ggml_backend_tensor_set(ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
    ggml_backend_tensor_set_2d(tensor, data, offset, size, 1, 0, 0);
}

void ggml_backend_tensor_get(const ggml_tensor* tensor, void* data, size_t offset, size_t size) {
    ggml_backend_tensor_get_2d(tensor, data, offset, size, 1, 0, 0);
}

void ggml_backend_tensor_memset(ggml_tensor* tensor, uint8_t value, size_t offset, size_t size) {
    guard([&] { fill(tensor, value, offset, size); });
}

ggml_tensor* ggml_set_zero(ggml_tensor* tensor) {
    return guard([&] {
        const tenon::ir::Layout layout = layout_of(deref(tensor, "the tensor"));
        if (layout.empty() || layout.is_dense()) {
            fill(tensor, 0, 0, layout.extent());
            return tensor;
        }
        // What lies in a view's gaps belongs to others.
        const tenon::TypeInfo& element = info(layout.type);
        const size_t blocks = layout.shape[0] / element.block_elements;
        const size_t runs = layout.has_dense_rows() ? 1 : blocks;
        Storage storage(*tensor);
        for (int64_t row = 0; row < layout.rows(); ++row) {
            for (size_t run = 0; run < runs; ++run) {
                storage.fill(layout.row_offset(row) + run * tensor->nb[0], 0, blocks / runs * element.block_bytes);
            }
        }
        return tensor;
    });
}

void ggml_backend_tensor_copy(const ggml_tensor* src, ggml_tensor* dst) {
    guard([&] { copy_tensor(deref(src, "the source"), deref(dst, "the destination")); });
}

/// In no public header, but ggml-python binds it.
extern "C" __attribute__((visibility("default"))) bool ggml_backend_buffer_copy_tensor(const ggml_tensor* src,
                                                                                       ggml_tensor* dst) {
    return guard([&] {
        copy_tensor(deref(src, "the source"), deref(dst, "the destination"));
        return true;
    });
}

void ggml_backend_tensor_copy_n(const ggml_tensor* const* srcs, ggml_tensor* const* dsts, size_t n_tensors) {
    for (size_t i = 0; i < n_tensors; ++i) ggml_backend_tensor_copy(srcs[i], dsts[i]);
}

void ggml_backend_tensor_set_n(ggml_tensor* const* tensors, const void* data, const size_t* offsets,
                               const size_t* sizes, const size_t* data_offsets, size_t n_tensors) {
    for (size_t i = 0; i < n_tensors; ++i)
        ggml_backend_tensor_set(tensors[i], static_cast<const std::byte*>(data) + data_offsets[i], offsets[i],
                                sizes[i]);
}

void ggml_backend_tensor_get_n(const ggml_tensor* const* tensors, void* data, const size_t* offsets,
                               const size_t* sizes, const size_t* data_offsets, size_t n_tensors) {
    for (size_t i = 0; i < n_tensors; ++i)
        ggml_backend_tensor_get(tensors[i], static_cast<std::byte*>(data) + data_offsets[i], offsets[i], sizes[i]);
}

// Memory is read and written in order with its device's queue, so the plain calls serve for these.

void ggml_backend_tensor_set_async(ggml_backend_t /*backend*/, ggml_tensor* tensor, const void* data, size_t offset,
                                   size_t size) {
    ggml_backend_tensor_set(tensor, data, offset, size);
}

void ggml_backend_tensor_get_async(ggml_backend_t /*backend*/, const ggml_tensor* tensor, void* data, size_t offset,
                                   size_t size) {
    ggml_backend_tensor_get(tensor, data, offset, size);
}

void ggml_backend_tensor_set_2d_async(ggml_backend_t /*backend*/, ggml_tensor* tensor, const void* data, size_t offset,
                                      size_t size, size_t n_copies, size_t stride_tensor, size_t stride_data) {
    ggml_backend_tensor_set_2d(tensor, data, offset, size, n_copies, stride_tensor, stride_data);
}

void ggml_backend_tensor_get_2d_async(ggml_backend_t /*backend*/, const ggml_tensor* tensor, void* data, size_t offset,
                                      size_t size, size_t n_copies, size_t stride_tensor, size_t stride_data) {
    ggml_backend_tensor_get_2d(tensor, data, offset, size, n_copies, stride_tensor, stride_data);
}

void ggml_backend_tensor_copy_async(ggml_backend_t /*backend_src*/, ggml_backend_t /*backend_dst*/,
                                    const ggml_tensor* src, ggml_tensor* dst) {
    ggml_backend_tensor_copy(src, dst);
}
