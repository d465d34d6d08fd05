#include "node.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/error.h"
#include "models/library.h"

namespace tenon::python {

Storage::Storage(void* address, size_t bytes, std::shared_ptr<void> keeper, bool may_write)
    : owner(std::move(keeper)),
      buffer(models::checked(ggml_backend_cpu_buffer_from_ptr(address, bytes))),
      is_writable(may_write) {}

std::shared_ptr<Storage> Storage::allocate(size_t bytes) {
    constexpr int64_t cache_line = 64;
    void* const address = std::aligned_alloc(cache_line, round_up(static_cast<int64_t>(bytes) + 1, cache_line));
    if (address == nullptr) throw OutOfMemory(tenon::format("cannot allocate {} bytes", Grouped{bytes}));
    return std::make_shared<Storage>(address, bytes, std::shared_ptr<void>(address, std::free), true);
}

Node::Node() {
    constexpr size_t most_tensors = 8;
    context.reset(models::checked(ggml_init({most_tensors * ggml_tensor_overhead(), nullptr, true})));
}

/// Without recursion, which a long chain would make too deep.
Node::~Node() {
    while (!sources.empty()) {
        const NodePointer last = std::move(sources.back());
        sources.pop_back();
        if (last.use_count() > 1) continue;
        std::ranges::move(last->sources, std::back_inserter(sources));
        last->sources.clear();
    }
}

NodePointer placeholder(ggml_type type, const Extents& extents) {
    auto node = std::make_shared<Node>();
    node->tensor = ggml_new_tensor(node->context.get(), type, GGML_MAX_DIMS, extents.data());
    return node;
}

NodePointer data_node(const ggml_tensor& layout, std::shared_ptr<Storage> storage, void* address) {
    NodePointer node = placeholder(layout.type, {0, 1, 1, 1});
    std::ranges::copy(layout.ne, node->tensor->ne);
    std::ranges::copy(layout.nb, node->tensor->nb);
    node->tensor->data = address;
    node->tensor->buffer = storage->buffer.get();
    node->storage = std::move(storage);
    return node;
}

NodePointer strided_view(const NodePointer& node, const Extents& extents, const Extents& strides, int64_t offset) {
    auto view = std::make_shared<Node>();
    view->sources = {node};
    const bool is_empty = std::ranges::count(extents, 0) != 0;
    view->tensor = ggml_view_1d(view->context.get(), node->tensor, 0, is_empty ? 0 : offset);
    std::ranges::copy(extents, view->tensor->ne);
    // Ops tell layouts by their strides, so an axis of one gets the usual stride.
    auto* const nb = view->tensor->nb;
    for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) {
        const int64_t blocks = axis == 1 ? ggml_blck_size(node->tensor->type) : 1;
        const size_t usual = axis == 0 ? ggml_type_size(node->tensor->type) : nb[axis - 1] * extents[axis - 1] / blocks;
        nb[axis] = extents[axis] > 1 ? strides[axis] : usual;
    }
    require(is_empty || offset + ggml_nbytes(view->tensor) <= ggml_nbytes(node->tensor),
            "the view reaches past its source");
    return settled(view);
}

NodePointer settled(NodePointer node) {
    const ggml_op op = node->tensor->op;
    const bool only_views = op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE;
    if (!only_views || node->tensor->src[0] != node->sources[0]->tensor || !node->sources[0]->storage) return node;
    return data_node(*node->tensor, node->sources[0]->storage, node->tensor->data);
}

ggml_type find_type(const std::string& name) {
    for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
        const auto type = static_cast<ggml_type>(number);
        const ggml_type_traits& traits = *ggml_get_type_traits(type);
        if (traits.blck_size > 0 && strcasecmp(traits.type_name, name.c_str()) == 0) return type;
    }
    fail("there is no type '{}'; some are f32, f16, bf16, i32, q8_0 and q4_K", name);
}

}  // namespace tenon::python
