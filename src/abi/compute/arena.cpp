#include "abi/compute/arena.h"

#include <algorithm>

#include "abi/tensor.h"
#include "compile/compile.h"

namespace tenon::abi {
namespace {

// Clients take a null `data` to mean "not allocated", so an elided tensor points just past the arena. The accessors
// of ggml-backend.h check bounds, and refuse to read it.
void* placeholder(const ggml_backend_buffer& arena) {
    const uintptr_t end = reinterpret_cast<uintptr_t>(arena.memory->base()) + arena.memory->size();
    return reinterpret_cast<void*>(std::max<uintptr_t>(end, compile::arena_alignment));
}

}  // namespace

Arenas::Arenas(std::span<const ggml_backend_buffer_type_t> bufts) {
    for (ggml_backend_buffer_type_t buft : bufts) {
        const int16_t arena = arena_of_type_.emplace_back(memory_.add(*deref(buft, "the buffer type").kind));
        if (arena == std::ssize(buffers_)) add_buffer(companion(buft));
    }
}

void Arenas::add_buffer(ggml_backend_buffer_type_t buft) {
    buffers_.push_back(std::make_unique<ggml_backend_buffer>(memory_.memory(static_cast<int>(buffers_.size())), buft));
    buffers_.back()->arenas = this;
    buffers_.back()->set_usage(GGML_BACKEND_BUFFER_USAGE_COMPUTE);
}

std::vector<size_t> Arenas::by_type(const Sizes& sizes) const {
    std::vector<size_t> counted(arena_of_type_.size());
    for (size_t arena = 0; arena < sizes.size(); ++arena) {
        const auto first = static_cast<int16_t>(arena % memory_.kinds().size());
        counted[std::ranges::find(arena_of_type_, first) - arena_of_type_.begin()] += sizes[arena];
    }
    return counted;
}

void Arenas::reserve(const PlannedGraph& graph) {
    if (!memory_.can_hold(graph.compiled().sizes)) offered_.reset();
    memory_.reserve(graph.compiled().sizes);
    for (int arena = 0; arena < memory_.count(); ++arena) {
        if (arena == std::ssize(buffers_)) add_buffer(buffers_[arena % memory_.kinds().size()]->buft);
        buffers_[arena]->memory = memory_.memory(arena);
        buffers_[arena]->set_usage(GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    }
    graph.cached->bind(memory_);
}

void Arenas::house(const PlannedGraph& graph) {
    std::vector<std::pair<const ir::Buffer*, std::vector<std::byte>>> inputs;
    for (size_t id = 0; id < graph.owners.size(); ++id) {
        const ir::Buffer& buffer = graph.program().buffers[id];
        if (!buffer.filled_by_client() || buffer.size == 0 || graph.owners[id]->data == nullptr) continue;
        const device::Memory& memory = *graph.owners[id]->buffer->memory;
        const size_t offset =
            reinterpret_cast<uintptr_t>(graph.owners[id]->data) - reinterpret_cast<uintptr_t>(memory.base());
        if (offset > memory.size() || static_cast<size_t>(buffer.size) > memory.size() - offset) continue;
        memory.read(offset, inputs.emplace_back(&buffer, buffer.size).second.data(), buffer.size);
    }
    reserve(graph);
    publish(graph);
    tenant_ = &graph;
    for (const auto& [buffer, contents] : inputs) {
        buffers_[buffer->arena]->memory->write(buffer->offset, contents.data(), contents.size());
    }
}

void Arenas::show(std::span<const std::shared_ptr<device::Memory>> memories) {
    for (size_t arena = 0; arena < memories.size(); ++arena) buffers_[arena]->memory = memories[arena];
}

void Arenas::point(ggml_tensor& tensor, int arena, std::byte* address) const {
    tensor.buffer = buffers_[arena].get();
    tensor.data = address != nullptr ? address : placeholder(*tensor.buffer);
    // `extra` is the back end's own field. A copy of the address there shows that the plan chose it.
    extra_of(tensor) = tensor.data;
}

void Arenas::publish(const PlannedGraph& graph) const {
    for (ir::TensorId id = 0; id < graph.tensors.size(); ++id) {
        ggml_tensor& tensor = graph.tensors[id];
        const ir::Tensor& placed = graph.program().tensors[id];
        std::byte* const base = graph.compiled().addresses[placed.buffer];
        const ir::Buffer& buffer = graph.program().buffers[placed.buffer];
        if (buffer.storage != ir::Storage::external) {
            point(tensor, buffer.arena, buffer.storage == ir::Storage::elided ? nullptr : base + placed.offset);
        } else if (tensor.view_src != nullptr && base != nullptr) {
            if (tensor.buffer == nullptr) tensor.buffer = tensor.view_src->buffer;
            if (tensor.data == nullptr) tensor.data = base + placed.offset;
        }
    }
}

const ggml_backend_buffer* planned_arena(const ggml_tensor& tensor) {
    return extra_of(tensor) == tensor.data ? tensor.buffer : nullptr;
}

bool is_elided(const ggml_tensor& tensor) {
    return tensor.data != nullptr && planned_arena(tensor) != nullptr && tensor.data == placeholder(*tensor.buffer);
}

}  // namespace tenon::abi
