#pragma once

#include <vector>

#include "context.h"
#include "graph.h"

namespace tenon::r {

/// Storage for tensors' data, in one of the library's buffers.
class Memory : public Storage {
protected:
    void detach(ggml_tensor& tensor) const override {
        if (tensor.buffer == buffer_) forget_memory(tensor);
    }

    ggml_backend_buffer_t buffer_ = nullptr;
};

/// The memory of a context's tensors, or a group of such buffers.
class Buffer : public Memory {
public:
    static constexpr Kind kind{"ggml_backend_buffer", "a buffer"};

    Buffer(Context& context, ggml_backend_t backend);
    explicit Buffer(const std::vector<Buffer*>& members);

    const char* problem() const override;

    bool is_group() const { return !members_.empty(); }
    /// One, unless it is a group.
    std::vector<ggml_backend_buffer_t> parts() const;
    ggml_backend_buffer_t get() const { return parts().front(); }

private:
    void release() override;

    ggml_backend_buffer_ptr owned_;
    std::vector<std::shared_ptr<Buffer>> members_;
};

/// The memory in which a graph allocator or a scheduler places graphs.
class Arena : public Memory {
public:
    /// Runs `action` on the library's graph, which it may give memory here.
    template <class Action>
    auto place(const Graph& graph, Action action) {
        const std::vector<ggml_tensor*> homeless = admit(graph);
        const auto result = action(graph.get());
        adopt(homeless);
        return result;
    }

    /// Notes that these tensors, if they have memory, have it here.
    void adopt(const std::vector<ggml_tensor*>& tensors);

private:
    /// Takes the graph's nodes out of other arenas, whose plans do not hold here. Returns the tensors without memory.
    std::vector<ggml_tensor*> admit(const Graph& graph) const;
};

}  // namespace tenon::r
