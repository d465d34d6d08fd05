// Buffer types, buffers, and placing tensors in them.

#include <algorithm>
#include <new>
#include <numeric>

#include "abi/boundary.h"
#include "abi/compute/run_record.h"
#include "abi/handles.h"
#include "abi/plugins/memory.h"
#include "abi/tensor.h"
#include "base/arithmetic.h"
#include "device/sharded_memory.h"
#include "tenon.h"

namespace tenon::abi {
namespace {

const device::MemoryKind& kind_of(ggml_backend_buffer_type_t buft) {
    return *deref(buft, "the buffer type").kind;
}

device::Memory& memory_of(ggml_backend_buffer_t buffer) {
    return *deref(buffer, "the buffer").memory;
}

const device::MemoryKind& kind_of(ggml_backend_buffer_t buffer) {
    return kind_of(deref(buffer, "the buffer").buft);
}

size_t bytes_in(const device::MemoryKind& kind, const ggml_tensor& tensor) {
    const auto* const plugins = dynamic_cast<const plugins::PluginMemoryKind*>(&kind);
    return plugins != nullptr ? plugins->bytes_for(tensor) : bytes_of(tensor);
}

bool needs_memory(const ggml_tensor& tensor) {
    return tensor.data == nullptr && tensor.view_src == nullptr;
}

using Tensors = std::span<ggml_tensor* const>;

std::vector<ggml_tensor*> tensors_of(const ggml_context& context) {
    std::vector<ggml_tensor*> tensors;
    for (auto* tensor = first_tensor(context); tensor; tensor = next_tensor(context, *tensor))
        tensors.push_back(tensor);
    return tensors;
}

Tensors listed(ggml_tensor** tensors, int count) {
    require(count >= 0, "a list cannot have {} tensors", count);
    if (count == 0) return {};
    const Tensors list(&deref(tensors, "the list of tensors"), count);
    for (const ggml_tensor* tensor : list) deref(tensor, "a tensor of the list");
    return list;
}

/// The sizes of the buffers that the tensors fill, in order. Each is within the largest allocation, unless
/// one tensor is not.
std::vector<size_t> sizes_to_allocate(Tensors tensors, const device::MemoryKind& kind) {
    std::vector<size_t> sizes{0};
    size_t total = 0;
    for (const ggml_tensor* tensor : tensors) {
        if (!needs_memory(*tensor)) continue;
        const size_t bytes = round_up(bytes_in(kind, *tensor), kind.alignment());
        require(!__builtin_add_overflow(total, bytes, &total), "the tensors are too large to address");
        if (bytes != 0 && sizes.back() != 0 && sizes.back() + bytes > kind.max_size()) sizes.push_back(0);
        sizes.back() += bytes;
    }
    return sizes;
}

size_t bytes_to_allocate(Tensors tensors, ggml_backend_buffer_type_t buft) {
    const std::vector<size_t> sizes = sizes_to_allocate(tensors, kind_of(buft));
    return std::reduce(sizes.begin(), sizes.end());
}

template <class Visit>
void with_continuations(ggml_backend_buffer_t buffer, Visit visit) {
    visit(deref(buffer, "the buffer"));
    for (const auto& part : buffer->continuations) visit(*part);
}

void place_next(ggml_tallocr& allocator, ggml_tensor& tensor) {
    const size_t size = memory_of(allocator.buffer).size();
    const size_t bytes = bytes_in(kind_of(allocator.buffer), tensor);
    const size_t free = size - std::min(allocator.offset, size);
    if (bytes > free) {
        throw OutOfMemory(format("the {} buffer is full: {} needs {} bytes, and {} of {} are free",
                                 allocator.buffer->buft->name, label(tensor), Grouped{bytes}, Grouped{free},
                                 Grouped{size}));
    }
    place_tensor(*allocator.buffer, tensor, static_cast<std::byte*>(allocator.base) + (size - free));
    allocator.offset += round_up(bytes, allocator.alignment);
}

ggml_tallocr new_allocator(ggml_backend_buffer_t buffer) {
    std::byte* const base = memory_of(buffer).base();
    const size_t alignment = kind_of(buffer).alignment();
    const auto address = reinterpret_cast<uintptr_t>(base);
    return {buffer, base, alignment, round_up(address, alignment) - address};
}

template <class Body>
ggml_status guard_placing(Body body) {
    return guard_status([&] {
        body();
        return GGML_STATUS_SUCCESS;
    });
}

}  // namespace

std::unique_ptr<ggml_backend_buffer> allocate_buffer(ggml_backend_buffer_type_t buft, size_t size) {
    return std::make_unique<ggml_backend_buffer>(kind_of(buft).allocate(size), companion(buft));
}

size_t offset_in(const ggml_backend_buffer& buffer, const ggml_tensor& tensor, const void* address) {
    const device::Memory& memory = *buffer.memory;
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory.base());
    if (offset > memory.size() || bytes_of(tensor) > memory.size() - offset) {
        fail("{} at {} does not lie in its {} buffer of {} bytes at {}", label(tensor), address, buffer.buft->name,
             Grouped{memory.size()}, static_cast<const void*>(memory.base()));
    }
    return offset;
}

void place_tensor(ggml_backend_buffer& buffer, ggml_tensor& tensor, void* address) {
    if (tensor.view_src != nullptr) fail("{} is a view, and takes its memory from its source", label(tensor));
    if (tensor.data != nullptr) fail("{} already has memory", label(tensor));
    const size_t offset = offset_in(buffer, tensor, address);
    if (device::as_sharded(buffer.buft->kind) != nullptr) {
        static_cast<device::ShardedMemory&>(*buffer.memory)
            .add_tensor(offset, bytes_of(tensor), ownership_in(*buffer.buft, tensor));
    }
    if (plugins::PluginMemory* const memory = plugins::as_plugin(*buffer.memory)) memory->add_tensor(offset, tensor);
    tensor.buffer = &buffer;
    tensor.data = address;
}

void place_view(ggml_tensor& view) {
    const ggml_tensor* const source = view.view_src;
    if (source == nullptr) fail("{} is not a view", label(view));
    if (source->data == nullptr) fail("the source of view {} has no memory", label(view));
    view.buffer = source->buffer;
    view.data = static_cast<std::byte*>(source->data) + view.view_offs;
}

std::unique_ptr<ggml_backend_buffer> allocate_tensors(Tensors tensors, ggml_backend_buffer_type_t buft) {
    const std::vector<size_t> sizes = sizes_to_allocate(tensors, kind_of(buft));
    if (sizes.front() == 0) return nullptr;
    auto buffer = allocate_buffer(buft, sizes.front());
    for (const size_t size : std::span(sizes).subspan(1)) buffer->continuations.push_back(allocate_buffer(buft, size));

    ggml_tallocr allocator = new_allocator(buffer.get());
    size_t part = 0;
    std::vector<ggml_tensor*> placed;
    try {
        for (ggml_tensor* tensor : tensors) {
            if (!needs_memory(*tensor)) continue;
            if (allocator.offset >= sizes[part] && part + 1 < sizes.size()) {
                allocator = new_allocator(buffer->continuations[part++].get());
            }
            place_next(allocator, *tensor);
            placed.push_back(tensor);
        }
    } catch (...) {
        // A sharded buffer takes its memory tensor by tensor, and so can fail midway.
        for (ggml_tensor* tensor : placed) {
            tensor->buffer = nullptr;
            tensor->data = nullptr;
        }
        throw;
    }
    // A view whose source is in another context, unallocated, is left for later.
    for (ggml_tensor* tensor : tensors) {
        if (tensor->view_src != nullptr && tensor->buffer == nullptr && tensor->view_src->data != nullptr) {
            place_view(*tensor);
        }
    }
    return buffer;
}

std::unique_ptr<ggml_backend_buffer> allocate_tensors(ggml_context& context, ggml_backend_buffer_type_t buft) {
    require(context.no_alloc, "the context holds its tensors' data itself. Make it with no_alloc to use a buffer.");
    return allocate_tensors(tensors_of(context), buft);
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

ggml_backend_buffer::ggml_backend_buffer(std::shared_ptr<device::Memory> bytes, ggml_backend_buffer_type_t type)
    : head(shown(type), bytes->size()), memory(std::move(bytes)), buft(type) {
    if (buft->kind->is_host()) head.set_context(memory->base());
}

void ggml_backend_buffer::set_usage(ggml_backend_buffer_usage new_usage) {
    usage = new_usage;
    head.set_usage(usage);
    if (plugins::PluginMemory* const own = plugins::as_plugin(*memory)) own->set_usage(usage);
}

ggml_backend_buffer_type_t ggml_backend_cpu_buffer_type() {
    return guard([] { return cpu_device_handle()->buft; });
}

const char* ggml_backend_buft_name(ggml_backend_buffer_type_t buft) {
    return guard([&] { return deref(buft, "the buffer type").name; });
}

ggml_backend_dev_t ggml_backend_buft_get_device(ggml_backend_buffer_type_t buft) {
    return guard([&] { return shown(deref(buft, "the buffer type").device); });
}

bool ggml_backend_buft_is_host(ggml_backend_buffer_type_t buft) {
    return guard([&] { return kind_of(buft).is_host(); });
}

size_t ggml_backend_buft_get_alignment(ggml_backend_buffer_type_t buft) {
    return guard([&] { return kind_of(buft).alignment(); });
}

size_t ggml_backend_buft_get_max_size(ggml_backend_buffer_type_t buft) {
    return guard([&] { return kind_of(buft).max_size(); });
}

size_t ggml_backend_buft_get_alloc_size(ggml_backend_buffer_type_t buft, const ggml_tensor* tensor) {
    return guard([&] { return bytes_in(kind_of(buft), deref(tensor, "the tensor")); });
}

size_t tenon_split_bytes(ggml_backend_buffer_type_t buft, const ggml_tensor* matrix, ggml_backend_dev_t device) {
    return guard([&]() -> size_t {
        const device::ShardedMemoryKind* const kind = device::as_sharded(&kind_of(buft));
        require(kind != nullptr, "{} is not a split buffer type", ggml_backend_buft_name(buft));
        const device::Device* const owner = deref(device, "the device").device;
        const device::Ownership ownership = ownership_in(*buft, deref(matrix, "the matrix"));
        if (!ownership.is_mirrored()) return ownership.bytes_of(owner);
        return std::ranges::count(kind->members(), owner) != 0 ? bytes_of(*matrix) : 0;
    });
}

ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t buft, size_t size) {
    return guard_reporting<ggml_backend_buffer_t>(nullptr, [&] { return allocate_buffer(buft, size).release(); });
}

ggml_backend_buffer_t ggml_backend_cpu_buffer_from_ptr(void* ptr, size_t size) {
    return guard_reporting<ggml_backend_buffer_t>(nullptr, [&] {
        // A type of its own, because clients show its name to tell mapped weights from copied ones.
        static ggml_backend_buffer_type mapped{&device::host_memory(), cpu_device_handle(), "CPU_Mapped"};
        require(ptr != nullptr || size == 0, "a buffer of {} bytes cannot begin at NULL", Grouped{size});
        return new ggml_backend_buffer{device::borrow_host_memory(ptr, size), &mapped};
    });
}

void ggml_backend_buffer_free(ggml_backend_buffer_t buffer) {
    update_run_record();
    delete buffer;
}

ggml_backend_buffer_type_t ggml_backend_buffer_get_type(ggml_backend_buffer_t buffer) {
    return guard([&] { return shown(deref(buffer, "the buffer").buft); });
}

const char* ggml_backend_buffer_name(ggml_backend_buffer_t buffer) {
    return guard([&] { return deref(buffer, "the buffer").buft->name; });
}

void* ggml_backend_buffer_get_base(ggml_backend_buffer_t buffer) {
    return guard([&] { return memory_of(buffer).size() != 0 ? memory_of(buffer).base() : nullptr; });
}

size_t ggml_backend_buffer_get_size(ggml_backend_buffer_t buffer) {
    return guard([&] {
        size_t size = 0;
        with_continuations(buffer, [&](const ggml_backend_buffer& part) { size += part.memory->size(); });
        return size;
    });
}

bool ggml_backend_buffer_is_host(ggml_backend_buffer_t buffer) {
    return guard([&] { return kind_of(buffer).is_host(); });
}

size_t ggml_backend_buffer_get_alignment(ggml_backend_buffer_t buffer) {
    return guard([&] { return kind_of(buffer).alignment(); });
}

size_t ggml_backend_buffer_get_max_size(ggml_backend_buffer_t buffer) {
    return guard([&] { return kind_of(buffer).max_size(); });
}

size_t ggml_backend_buffer_get_alloc_size(ggml_backend_buffer_t buffer, const ggml_tensor* tensor) {
    return guard([&] { return bytes_in(kind_of(buffer), deref(tensor, "the tensor")); });
}

ggml_backend_buffer_usage ggml_backend_buffer_get_usage(ggml_backend_buffer_t buffer) {
    return guard([&] { return deref(buffer, "the buffer").usage; });
}

void ggml_backend_buffer_set_usage(ggml_backend_buffer_t buffer, ggml_backend_buffer_usage usage) {
    guard([&] {
        with_continuations(buffer, [&](ggml_backend_buffer& part) {
            part.set_usage(usage);
            if (usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS) part.memory->expect_weights();
        });
    });
}

void ggml_backend_buffer_clear(ggml_backend_buffer_t buffer, uint8_t value) {
    guard([&] {
        update_run_record();
        with_continuations(buffer, [&](const ggml_backend_buffer& part) {
            if (part.memory->size() != 0) part.memory->fill(0, value, part.memory->size());
        });
    });
}

ggml_status ggml_backend_buffer_init_tensor(ggml_backend_buffer_t /*buffer*/, ggml_tensor* /*tensor*/) {
    return GGML_STATUS_SUCCESS;
}

void ggml_backend_buffer_reset(ggml_backend_buffer_t buffer) {
    guard([&] {
        if (plugins::PluginMemory* const memory = plugins::as_plugin(memory_of(buffer))) memory->forget_tensors();
    });
}

ggml_status ggml_backend_tensor_alloc(ggml_backend_buffer_t buffer, ggml_tensor* tensor, void* addr) {
    return guard_placing([&] { place_tensor(deref(buffer, "the buffer"), deref(tensor, "the tensor"), addr); });
}

ggml_status ggml_backend_view_init(ggml_tensor* tensor) {
    return guard_placing([&] { place_view(deref(tensor, "the view")); });
}

ggml_tallocr ggml_tallocr_new(ggml_backend_buffer_t buffer) {
    return guard([&] { return new_allocator(buffer); });
}

ggml_status ggml_tallocr_alloc(ggml_tallocr* talloc, ggml_tensor* tensor) {
    return guard_placing([&] { place_next(deref(talloc, "the allocator"), deref(tensor, "the tensor")); });
}

size_t ggml_backend_alloc_ctx_tensors_from_buft_size(ggml_context* ctx, ggml_backend_buffer_type_t buft) {
    return guard([&] { return bytes_to_allocate(tensors_of(deref(ctx, "the context")), buft); });
}

size_t ggml_backend_buft_get_alloc_size_n(ggml_backend_buffer_type_t buft, ggml_tensor** tensors, int n_tensors) {
    return guard([&] { return bytes_to_allocate(listed(tensors, n_tensors), buft); });
}

ggml_backend_buffer_t ggml_backend_buft_alloc_buffer_n(ggml_backend_buffer_type_t buft, ggml_tensor** tensors,
                                                       int n_tensors) {
    return guard_reporting<ggml_backend_buffer_t>(
        nullptr, [&] { return allocate_tensors(listed(tensors, n_tensors), buft).release(); });
}

ggml_backend_buffer* ggml_backend_alloc_ctx_tensors_from_buft(ggml_context* ctx, ggml_backend_buffer_type_t buft) {
    return guard_reporting<ggml_backend_buffer_t>(
        nullptr, [&] { return allocate_tensors(deref(ctx, "the context"), buft).release(); });
}

ggml_backend_buffer* ggml_backend_alloc_ctx_tensors(ggml_context* ctx, ggml_backend_t backend) {
    return guard_reporting<ggml_backend_buffer_t>(nullptr, [&] {
        return allocate_tensors(deref(ctx, "the context"), deref(backend, "the back end").device->buft).release();
    });
}
