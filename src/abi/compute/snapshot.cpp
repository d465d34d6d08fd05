#include "abi/compute/snapshot.h"

#include <algorithm>
#include <cstring>

#include "abi/graph.h"

namespace tenon::abi {

Snapshot::Snapshot(const ggml_cgraph& graph, const TensorIndex& tensors)
    : nodes_(graph.nodes, graph.nodes + graph.n_nodes) {
    std::vector<bool> recorded(tensors.size());
    entries_.reserve(recorded.size());
    const auto record = [&](const ggml_tensor* tensor) {
        if (tensor == nullptr) return;
        const ir::TensorId id = tensors.find(tensor);
        if (recorded[id]) return;
        recorded[id] = true;
        Entry& entry = entries_.emplace_back();
        entry.tensor = tensor;
        std::memcpy(entry.fields.data(), tensor, entry.fields.size());
    };
    for (const ggml_tensor* node : nodes_) {
        record(node);
        record(node->view_src);
        for (const ggml_tensor* source : node->src) {
            record(source);
            if (source != nullptr) record(source->view_src);
        }
    }
}

bool Snapshot::matches(const ggml_cgraph& graph) const {
    return std::ranges::equal(nodes_, nodes_of(graph)) && std::ranges::all_of(entries_, [](const Entry& entry) {
               return std::memcmp(entry.fields.data(), static_cast<const void*>(entry.tensor), entry.fields.size()) ==
                      0;
           });
}

}  // namespace tenon::abi
