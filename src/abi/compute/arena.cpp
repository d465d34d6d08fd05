#include "abi/compute/arena.h"

#include <algorithm>

#include "abi/tensor.h"

namespace tenon::abi {
namespace {

// Clients take a null `data` to mean "not allocated", so an elided tensor points just past the arena. The accessors
// of ggml-backend.h check bounds, and refuse to read it.
void* placeholder(const ggml_backend_buffer& arena) {
    return arena.memory->base() + arena.memory->size();
}

}  // namespace

Arena::Arena(ggml_backend_buffer_type_t buft) : buffer_(allocate_buffer(&deref(buft, "the buffer type"), 0)) {
    buffer_->usage = GGML_BACKEND_BUFFER_USAGE_COMPUTE;
}

void Arena::reserve(int64_t bytes) {
    if (bytes <= size()) return;
    buffer_->memory = buffer_->buft->kind->allocate(static_cast<size_t>(bytes));
    buffer_->memory->expect_dense_use();
}

void Arena::bind(LoweredGraph& graph) const {
    const std::vector<ir::Buffer>& buffers = graph.program.buffers;
    graph.addresses.resize(buffers.size());
    for (size_t id = 0; id < buffers.size(); ++id) {
        if (buffers[id].planned()) graph.addresses[id] = buffer_->memory->base() + buffers[id].offset;
    }
}

void Arena::house(LoweredGraph& graph, int64_t bytes) {
    const std::byte* const begin = buffer_->memory->base();
    std::vector<std::pair<const ggml_tensor*, std::vector<std::byte>>> inputs;
    for (size_t id = 0; id < graph.owners.size(); ++id) {
        const ir::Buffer& buffer = graph.program.buffers[id];
        if (!buffer.filled_by_client()) continue;
        const auto* const data = static_cast<const std::byte*>(graph.owners[id]->data);
        if (data == nullptr || data < begin || data + buffer.size > begin + size()) continue;
        inputs.emplace_back(graph.owners[id], std::vector(data, data + buffer.size));
    }
    reserve(bytes);
    bind(graph);
    publish(graph);
    buffer_->tenant = &graph;
    for (const auto& [tensor, contents] : inputs) std::ranges::copy(contents, static_cast<std::byte*>(tensor->data));
}

void Arena::publish(const LoweredGraph& graph) const {
    for (ir::TensorId id = 0; id < graph.tensors.size(); ++id) {
        ggml_tensor& tensor = graph.tensors[id];
        const ir::Tensor& placed = graph.program.tensors[id];
        std::byte* const base = graph.addresses[placed.buffer];
        const ir::Storage storage = graph.program.buffers[placed.buffer].storage;
        if (storage != ir::Storage::external) {
            tensor.buffer = buffer_.get();
            tensor.data = storage == ir::Storage::elided ? placeholder(*buffer_) : base + placed.offset;
            // `extra` is the back end's own field. A copy of the address there shows that the plan chose it.
            tensor.extra = tensor.data;
        } else if (tensor.view_src != nullptr && base != nullptr) {
            if (tensor.buffer == nullptr) tensor.buffer = tensor.view_src->buffer;
            if (tensor.data == nullptr) tensor.data = base + placed.offset;
        }
    }
}

const ggml_backend_buffer* planned_arena(const ggml_tensor& tensor) {
    return tensor.extra == tensor.data ? tensor.buffer : nullptr;
}

bool is_elided(const ggml_tensor& tensor) {
    return tensor.data != nullptr && planned_arena(tensor) != nullptr && tensor.data == placeholder(*tensor.buffer);
}

}  // namespace tenon::abi
