// Graphs for people to read.

#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "abi/boundary.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "base/atomic_file.h"
#include "base/log.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

std::string dot_escaped(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
        if (c == '"' || c == '\\') escaped += '\\';
        escaped += c;
    }
    return escaped;
}

std::string to_dot(const ggml_cgraph& graph, const ggml_cgraph& solid) {
    const std::unordered_set<const ggml_tensor*> solid_nodes(solid.nodes, solid.nodes + solid.n_nodes);
    std::unordered_map<const ggml_tensor*, size_t> numbers;
    std::string text = "digraph tensors {\n";
    // Declares a tensor when first mentioned, so that sources outside the graph's lists are drawn too.
    const auto number_of = [&](const ggml_tensor* tensor) {
        const auto [entry, is_new] = numbers.emplace(tensor, numbers.size());
        if (!is_new) return entry->second;
        text += format("  t{} [label=\"{}", entry->second, dot_escaped(label(*tensor)));
        if (tensor->op == GGML_OP_NONE) {
            text += "\"];\n";
        } else {
            const char* const style = solid_nodes.contains(tensor) ? "solid" : "dashed";
            text += format("\\n{}\", shape=box, style={}];\n", ggml_op_desc(tensor), style);
        }
        return entry->second;
    };

    for (const ggml_tensor* leaf : leaves_of(graph)) number_of(leaf);
    for (const ggml_tensor* node : nodes_of(graph)) {
        const size_t to = number_of(node);
        for (int slot = 0; slot < GGML_MAX_SRC; ++slot) {
            if (node->src[slot] == nullptr) continue;
            const size_t from = number_of(node->src[slot]);
            text += format("  t{} -> t{} [label={}];\n", from, to, slot);
        }
    }
    return text + "}\n";
}

}  // namespace

void ggml_graph_print(const ggml_cgraph* cgraph) {
    guard([&] {
        const ggml_cgraph& graph = deref(cgraph, "the graph");
        log(LogLevel::info, "graph of {} nodes and {} leaves", graph.n_nodes, graph.n_leafs);
        for (const ggml_tensor* leaf : leaves_of(graph)) log(LogLevel::info, "  leaf {}", label(*leaf));
        for (const ggml_tensor* node : nodes_of(graph)) {
            std::string sources;
            for (const ggml_tensor* source : node->src) {
                if (source != nullptr) sources += format("{}'{}'", sources.empty() ? "" : ", ", name_of(*source));
            }
            log(LogLevel::info, "  node {} = {}({})", label(*node), ggml_op_desc(node), sources);
        }
    });
}

void ggml_graph_dump_dot(const ggml_cgraph* gb, const ggml_cgraph* cgraph, const char* filename) {
    guard([&] {
        const ggml_cgraph& graph = deref(gb, "the graph");
        const std::string text = to_dot(graph, cgraph != nullptr ? *cgraph : graph);
        AtomicFile file(&deref(filename, "the file name"), AtomicFile::IfIrreplaceable::overwrite);
        file.write(text);
        file.commit();
    });
}
