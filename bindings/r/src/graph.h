#pragma once

#include <span>
#include <vector>

#include "context.h"

namespace tenon::r {

/// A graph does not change once built.
class Graph : public Object {
public:
    static constexpr Kind kind{"ggml_cgraph", "a graph"};

    /// Of all that `results` depend on.
    Graph(Context& context, const std::vector<Tensor*>& results);
    /// With the backward pass of its losses, whose tensors go in `context`.
    Graph(Context& context, const Graph& forward);
    /// Of nodes `first` to `end - 1`.
    Graph(const Graph& whole, int first, int end);

    const char* problem() const override;

    /// Refreshes the tensors first.
    ggml_cgraph* get() const;
    std::span<ggml_tensor* const> nodes() const;
    /// Nodes, leaves and the sources of views.
    std::span<ggml_tensor* const> tensors() const { return tensors_; }

    /// Throws if a tensor has been fused away in any buffer but this one: computing it would write out of bounds.
    void refuse_fused_outside(ggml_backend_buffer_t buffer) const;
    /// Likewise unless this graph's own nodes make them, which the library can then plan again.
    void refuse_fused_inputs() const;

private:
    ggml_cgraph* graph_ = nullptr;
    std::vector<ggml_tensor*> tensors_;
    std::vector<Claim> claims_;
};

}  // namespace tenon::r
