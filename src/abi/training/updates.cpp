// Where in a graph an optimiser's steps go.

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "abi/graph.h"
#include "abi/tensor.h"
#include "abi/training/backward.h"

namespace tenon::abi {

void add_updates(ggml_cgraph& graph, std::span<ggml_tensor* const> updates) {
    // Nodes are sorted by place. One that is added takes the place of the last that it must follow.
    std::unordered_map<const ggml_tensor*, int> places;
    std::unordered_map<const ggml_tensor*, int> last_touches;
    const auto touch = [&](const ggml_tensor& node, int place) {
        places[&node] = place;
        for (const ggml_tensor* source : node.src) {
            if (source == nullptr) continue;
            int& last = last_touches[owner_of(source)];
            last = std::max(last, place);
        }
    };
    for (int i = 0; i < graph.n_nodes; ++i) touch(*graph.nodes[i], i);

    const int earlier_nodes = graph.n_nodes;
    for (ggml_tensor* update : updates) expand(graph, deref(update, "an update"));
    for (const ggml_tensor* node : nodes_of(graph).subspan(earlier_nodes)) {
        int place = node->view_src != nullptr ? last_touches[node->view_src] : 0;
        for (const ggml_tensor* source : node->src) place = std::max(place, source != nullptr ? places[source] : 0);
        touch(*node, place);
    }
    std::stable_sort(graph.nodes, graph.nodes + graph.n_nodes,
                     [&](const ggml_tensor* a, const ggml_tensor* b) { return places[a] < places[b]; });
}

}  // namespace tenon::abi
