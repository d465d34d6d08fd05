#pragma once

#include <ggml-cpp.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace tenon::python {

/// Host memory, and whatever keeps it alive.
struct Storage {
    Storage(void* address, size_t bytes, std::shared_ptr<void> keeper, bool may_write);

    static std::shared_ptr<Storage> allocate(size_t bytes);

    std::shared_ptr<void> owner;
    ggml_backend_buffer_ptr buffer;
    bool is_writable;
};

/// In ggml's order, the row first. Strides are in bytes.
using Extents = std::array<int64_t, GGML_MAX_DIMS>;

/// A tensor that never changes: either data, or an op that waits for the inputs of a graph.
struct Node {
    Node();
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node();

    /// Has `tensor`, and those that an op of several steps makes on the way.
    ggml_context_ptr context;
    ggml_tensor* tensor = nullptr;
    std::vector<std::shared_ptr<Node>> sources;
    /// Null unless it is data.
    std::shared_ptr<Storage> storage;
};

using NodePointer = std::shared_ptr<Node>;

/// Without data, and contiguous.
NodePointer placeholder(ggml_type type, const Extents& extents);

/// Data at `address`, laid out as `layout` is.
NodePointer data_node(const ggml_tensor& layout, std::shared_ptr<Storage> storage, void* address);

/// Other elements of the same memory, which must lie within the node's own.
NodePointer strided_view(const NodePointer& node, const Extents& extents, const Extents& strides, int64_t offset);

/// Turns a view of data into data, so that it no longer needs a graph. Any other node is returned as it is.
NodePointer settled(NodePointer node);

/// By its name in either case. Throws if there is none.
ggml_type find_type(const std::string& name);

}  // namespace tenon::python
