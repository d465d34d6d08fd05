// Trades time for memory in a backward pass. The forward nodes are cut into segments where little is alive. What lives
// only within a segment is dropped after its last forward reader, and copies of the nodes make it again when the
// backward pass first reads it.

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "abi/graph.h"
#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "abi/training/backward.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

constexpr int outside = -1;

struct Node {
    /// Those that are nodes.
    std::vector<int> sources;
    /// The node whose memory it is in, if that is yet to be planned.
    int owner = outside;

    // The rest is for owners, and takes in their views.
    int64_t bytes = 0;
    int last_forward_use = 0;
    bool read_by_backward = false;
    bool lasts_whole_run = false;
    bool repeatable = false;
};

struct Step {
    int node;
    bool is_copy;
};

class Planner {
public:
    Planner(const ggml_cgraph& graph, int forward) : nodes_(graph.n_nodes), forward_(forward) {
        std::unordered_map<const ggml_tensor*, int> indices;
        std::unordered_map<const ggml_tensor*, int> last_writes;
        for (int i = 0; i < graph.n_nodes; ++i) {
            const ggml_tensor& tensor = *graph.nodes[i];
            indices[&tensor] = i;
            if (tensor.view_src != nullptr && computes(tensor)) last_writes[tensor.view_src] = i;
        }
        for (int i = 0; i < graph.n_nodes; ++i) {
            const ggml_tensor& tensor = *graph.nodes[i];
            const auto owner = indices.find(owner_of(&tensor));
            if (owner != indices.end() && owner->first->data == nullptr && owner->first->op != GGML_OP_NONE)
                nodes_[i].owner = owner->second;
            if (nodes_[i].owner == i) {
                nodes_[i].bytes = static_cast<int64_t>(bytes_of(tensor));
                nodes_[i].repeatable = !last_writes.contains(&tensor) && !lower_op(tensor).operation.is<ir::HostCall>();
            }
            for (const ggml_tensor* source : tensor.src) {
                if (source == nullptr || source == &tensor) continue;
                const auto written = last_writes.find(owner_of(source));
                if (written != last_writes.end() && written->second > i) nodes_[i].repeatable = false;
                if (const auto found = indices.find(source); found != indices.end())
                    nodes_[i].sources.push_back(found->second);
            }
            note_uses(i, (tensor.flags & (GGML_TENSOR_FLAG_INPUT | GGML_TENSOR_FLAG_OUTPUT)) != 0);
        }
    }

    std::vector<Step> plan(int64_t budget) const {
        std::vector<int> best;
        int64_t least = peak({});
        if (least <= budget) return schedule({});
        const std::vector<int64_t> live = live_bytes();
        const std::vector<int64_t> saved = saved_bytes();
        constexpr int64_t most_segments = 1024;
        for (int64_t size = saved.back() / 2; size > saved.back() / most_segments; size = size * 2 / 3) {
            const std::vector<int> cuts = cut(live, saved, size);
            const int64_t bytes = peak(cuts);
            if (bytes >= least) continue;
            least = bytes;
            best = cuts;
        }
        // What follows the last cut is kept, so with fewer cuts less is computed twice.
        const std::span<const int> cuts = best;
        const auto counts = std::views::iota(size_t{0}, cuts.size());
        const auto too_few = [&](size_t count) { return peak(cuts.first(count)) > budget; };
        return schedule(cuts.first(std::ranges::partition_point(counts, too_few) - counts.begin()));
    }

private:
    void note_uses(int index, bool is_clients) {
        const auto use = [&](int node) {
            if (nodes_[node].owner == outside) return;
            Node& owner = nodes_[nodes_[node].owner];
            owner.read_by_backward |= index >= forward_;
            if (index < forward_) owner.last_forward_use = index;
            owner.lasts_whole_run |= is_clients && node == index;
        };
        use(index);
        std::ranges::for_each(nodes_[index].sources, use);
    }

    /// For each place between forward nodes: the bytes that are made before it and read after it.
    std::vector<int64_t> live_bytes() const {
        std::vector<int64_t> changes(forward_ + 1);
        for (int i = 0; i < forward_; ++i) {
            if (nodes_[i].owner != i) continue;
            changes[i + 1] += nodes_[i].bytes;
            changes[nodes_[i].last_forward_use + 1] -= nodes_[i].bytes;
        }
        std::partial_sum(changes.begin(), changes.end(), changes.begin());
        return changes;
    }

    /// For each such place: the bytes before it that the backward pass reads, and that could be made again.
    std::vector<int64_t> saved_bytes() const {
        std::vector<int64_t> saved(forward_ + 1);
        for (int i = 0; i < forward_; ++i)
            saved[i + 1] = saved[i] + (nodes_[i].read_by_backward && can_drop(i) ? nodes_[i].bytes : 0);
        return saved;
    }

    bool can_drop(int owner) const { return nodes_[owner].repeatable && !nodes_[owner].lasts_whole_run; }

    /// Segments that each save from `size` to twice as much.
    static std::vector<int> cut(const std::vector<int64_t>& live, const std::vector<int64_t>& saved, int64_t size) {
        std::vector<int> cuts;
        const auto reaching = [&](int64_t bytes) { return std::ranges::lower_bound(saved, bytes) - saved.begin(); };
        for (int64_t done = 0; done + size < saved.back(); done = saved[cuts.back()]) {
            const auto first = live.begin() + reaching(done + size);
            const auto end = std::max(first + 1, live.begin() + reaching(std::min(done + 2 * size, saved.back())));
            cuts.push_back(static_cast<int>(std::min_element(first, end) - live.begin()));
        }
        return cuts;
    }

    std::vector<Step> schedule(std::span<const int> cuts) const {
        // For each forward node: whether its memory is dropped, and no copy has been made of it yet.
        std::vector<bool> missing(nodes_.size());
        for (int i = 0; i < forward_; ++i) {
            const int owner = nodes_[i].owner;
            const auto next_cut = std::ranges::upper_bound(cuts, owner);
            missing[i] = owner != outside && can_drop(owner) && next_cut != cuts.end() &&
                         nodes_[owner].last_forward_use < *next_cut;
        }
        std::vector<Step> steps;
        std::vector<int> wanted;
        const auto want_sources_of = [&](int node) {
            for (const int source : nodes_[node].sources) {
                if (missing[source]) wanted.push_back(source);
                missing[source] = false;
            }
        };
        for (int i = 0; i < std::ssize(nodes_); ++i) {
            wanted.clear();
            if (i >= forward_) want_sources_of(i);
            for (size_t next = 0; next != wanted.size();) want_sources_of(wanted[next++]);
            std::ranges::sort(wanted);
            for (const int node : wanted) steps.push_back({node, true});
            steps.push_back({i, false});
        }
        return steps;
    }

    /// It does not foresee fusion, results written over their inputs, or kernels' scratch.
    int64_t peak(std::span<const int> cuts) const {
        struct Life {
            size_t first;
            size_t last;
            int64_t bytes;
        };
        const std::vector<Step> steps = schedule(cuts);
        std::vector<Life> lives;
        std::vector<size_t> latest_life(nodes_.size());
        for (size_t now = 0; now < steps.size(); ++now) {
            const Node& node = nodes_[steps[now].node];
            if (node.owner == steps[now].node) {
                latest_life[node.owner] = lives.size();
                lives.push_back({now, node.lasts_whole_run ? steps.size() - 1 : now, node.bytes});
            }
            for (const int source : node.sources) {
                if (nodes_[source].owner == outside) continue;
                Life& life = lives[latest_life[nodes_[source].owner]];
                life.last = std::max(life.last, now);
            }
        }
        std::vector<int64_t> bytes(steps.size() + 1);
        for (const Life& life : lives) {
            bytes[life.first] += life.bytes;
            bytes[life.last + 1] -= life.bytes;
        }
        std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
        return std::ranges::max(bytes);
    }

    std::vector<Node> nodes_;
    int forward_;
};

}  // namespace

void recompute_activations(ggml_context* context, ggml_cgraph& graph, int forward_nodes, int64_t budget) {
    const std::vector<Step> steps = Planner(graph, forward_nodes).plan(budget);
    const Rollback rollback(context);
    std::unordered_map<const ggml_tensor*, ggml_tensor*> copies;
    std::vector<ggml_tensor*> nodes;
    for (const auto [index, is_copy] : steps) {
        ggml_tensor* node = graph.nodes[index];
        if (is_copy) {
            node = copies[graph.nodes[index]] = new_twin(context, *node);
            set_name(*node, name_of(*node), " (again)");
        }
        nodes.push_back(node);
    }
    set_nodes(graph, nodes);

    const auto redirect = [&](ggml_tensor*& tensor) {
        if (const auto copy = copies.find(tensor); copy != copies.end()) tensor = copy->second;
    };
    for (ggml_tensor* node : std::span(nodes).subspan(forward_nodes)) {
        std::ranges::for_each(node->src, redirect);
        redirect(node->view_src);
    }
}

}  // namespace tenon::abi
