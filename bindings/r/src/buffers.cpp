#include "buffers.h"

#include <algorithm>

#include "base/error.h"

namespace tenon::r {

Buffer::Buffer(Context& context, ggml_backend_t backend) {
    ggml_context* const tensors = context.get();
    for (auto* tensor = ggml_get_first_tensor(tensors); tensor; tensor = ggml_get_next_tensor(tensors, tensor)) {
        refresh(*tensor);
    }
    owned_.reset(ggml_backend_alloc_ctx_tensors(tensors, backend));
    buffer_ = owned_.get();
    require(buffer_ != nullptr, "no tensor of the context needs memory");
    set_bytes(ggml_backend_buffer_get_size(buffer_));
}

Buffer::Buffer(const std::vector<Buffer*>& members) {
    require(!members.empty(), "a group needs at least one buffer");
    for (Buffer* member : members) {
        if (member->is_group()) {
            members_.insert(members_.end(), member->members_.begin(), member->members_.end());
        } else {
            members_.push_back(share(*member));
        }
    }
}

const char* Buffer::problem() const {
    if (const char* own = Memory::problem()) return own;
    return std::ranges::any_of(members_, &Buffer::problem) ? "holds a buffer that has been freed" : nullptr;
}

std::vector<ggml_backend_buffer_t> Buffer::parts() const {
    if (!is_group()) return {buffer_};
    std::vector<ggml_backend_buffer_t> buffers(members_.size());
    std::ranges::transform(members_, buffers.begin(), &Buffer::buffer_);
    return buffers;
}

void Buffer::release() {
    for (const auto& member : members_) member->free();
    evict_users();
    owned_.reset();
    set_bytes(0);
}

std::vector<ggml_tensor*> Arena::admit(const Graph& graph) const {
    for (ggml_tensor* node : graph.nodes()) {
        if (node->view_src == nullptr && node->op != GGML_OP_NONE && node->buffer != nullptr &&
            node->buffer != buffer_ &&
            ggml_backend_buffer_get_usage(node->buffer) == GGML_BACKEND_BUFFER_USAGE_COMPUTE) {
            forget_memory(*node);
        }
    }
    graph.refuse_fused_outside(buffer_);
    std::vector<ggml_tensor*> homeless;
    for (ggml_tensor* tensor : graph.tensors()) {
        refresh(*tensor);
        if (tensor->view_src == nullptr && tensor->buffer == nullptr) homeless.push_back(tensor);
    }
    return homeless;
}

void Arena::adopt(const std::vector<ggml_tensor*>& tensors) {
    for (const ggml_tensor* tensor : tensors) {
        if (tensor->buffer == nullptr) continue;
        buffer_ = tensor->buffer;
        Context::of(*tensor).use(*this);
    }
    if (buffer_ != nullptr) set_bytes(ggml_backend_buffer_get_size(buffer_));
}

}  // namespace tenon::r
