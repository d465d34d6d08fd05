#include "runtime/feeds.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "ir/ops.h"

namespace tenon::runtime {
namespace {

using device::Feed;

bool contains(std::string_view name, std::string_view word) {
    return name.find(word) != std::string_view::npos;
}

bool writes_zeros(const ir::Operation& operation) {
    if (operation.is<ir::Fill>()) return operation.as<ir::Fill>().value == 0;
    return operation.is<ir::Scale>() && operation.as<ir::Scale>().scale == 0 && operation.as<ir::Scale>().bias == 0;
}

class Recognition {
public:
    explicit Recognition(TokenGraph& graph) : graph_(graph), program_(graph.program) {}

    Feeds run() && {
        find_state();
        // Positions first, since they tell a table of positions from a table of tokens.
        for (const ir::Op& op : program_.ops) {
            if (op.operation.is<ir::Rope>()) find_rotation(op);
            if (op.operation.is<ir::SetRows>()) find_cache_index(op);
            if (op.operation.is<ir::SoftMax>()) find_mask(mask_of_soft_max(op));
            if (op.operation.is<ir::FlashAttention>()) find_mask(op.inputs[3]);
        }
        for (const ir::Op& op : program_.ops) {
            if (op.operation.is<ir::GetRows>()) find_look_up(op);
        }
        find_recurrent_state();
        check_token();
        check_masks();
        for (const Feed& feed : result_.feeds) {
            if (feed.kind != Feed::Kind::state) program_.buffers[feed.tensor.buffer].storage = ir::Storage::input;
        }
        check_other_leaves();
        return std::move(result_);
    }

private:
    const ir::Tensor& tensor(ir::TensorId id) const { return program_.tensors[id]; }
    const Origin& origin(const ir::Tensor& part) const { return graph_.origins[part.buffer]; }
    bool is_leaf(const ir::Tensor& part) const { return !program_.buffers[part.buffer].planned(); }
    bool is_unwritten_leaf(const ir::Tensor& part) const { return is_leaf(part) && !written_.contains(part.buffer); }

    std::set<ir::BufferId> fed_with(Feed::Kind kind) const {
        std::set<ir::BufferId> buffers;
        for (const Feed& feed : result_.feeds) {
            if (feed.kind == kind) buffers.insert(feed.tensor.buffer);
        }
        return buffers;
    }

    void add(const Feed& feed) {
        if (std::ranges::count(result_.feeds, feed) == 0) result_.feeds.push_back(feed);
    }

    void add_position(const ir::Tensor& indices, int64_t limit, int64_t stride = 0) {
        add({Feed::Kind::position, indices, stride});
        result_.positions = std::min(result_.positions, limit);
    }

    void require_one_token(const ir::Tensor& input, int64_t tokens) const {
        require(tokens == 1, "{} is for {} tokens, and a step has one. Build the graph for one token.",
                origin(input).label, tokens);
    }

    void find_state() {
        for (const ir::Op& op : program_.ops) {
            if (!is_leaf(tensor(op.output))) continue;
            written_.insert(tensor(op.output).buffer);
            add({Feed::Kind::state, tensor(op.output)});
        }
        // A graph that was built for a text's first token clears its state before it reads it.
        std::set<ir::BufferId> touched;
        std::vector<ir::Op> kept;
        for (const ir::Op& op : program_.ops) {
            const ir::Tensor& output = tensor(op.output);
            if (is_leaf(output) && writes_zeros(op.operation) && !touched.contains(output.buffer)) continue;
            kept.push_back(op);
            for (const ir::TensorId input : op.inputs) {
                if (input != ir::none) touched.insert(tensor(input).buffer);
            }
        }
        program_.ops = std::move(kept);
    }

    void find_rotation(const ir::Op& op) {
        ir::Tensor positions = tensor(op.inputs[1]);
        if (!is_unwritten_leaf(positions)) return;
        require_one_token(positions, tensor(op.output).shape[2]);
        if (positions.shape[0] == 4) {
            // Text has the same time, height and width, and no fourth coordinate.
            ir::Tensor fourth = positions;
            fourth.shape[0] = 1;
            fourth.offset += 3 * fourth.strides[0];
            add({Feed::Kind::zero, fourth});
            positions.shape[0] = 3;
        }
        add_position(positions, INT32_MAX);
    }

    void find_cache_index(const ir::Op& op) {
        const ir::Tensor& indices = tensor(op.inputs[1]);
        const ir::Tensor& cache = tensor(op.output);
        if (!is_unwritten_leaf(indices) || !is_leaf(cache)) return;
        // llama.cpp sees transposed values as rows of one element, and has an index for each channel.
        if (cache.shape[0] != 1) require_one_token(indices, indices.elements());
        const int64_t cells = cache.shape[1] / indices.shape[0];
        add_position(indices, cells, indices.shape[0] > 1 ? cells : 0);
        writes_cache_ = true;
    }

    /// The op of this kind that writes to the tensor's buffer, or null.
    template <class Params>
    const ir::Op* maker_of(ir::TensorId id) const {
        const auto maker = std::ranges::find_if(program_.ops, [&](const ir::Op& op) {
            return op.operation.is<Params>() && tensor(op.output).buffer == tensor(id).buffer;
        });
        return maker != program_.ops.end() ? &*maker : nullptr;
    }

    /// A leaf that is added to the scores could also be a learned bias.
    ir::TensorId mask_of_soft_max(const ir::Op& op) const {
        const ir::Op* const sum = maker_of<ir::Add>(op.inputs[0]);
        if (op.inputs[1] != ir::none || sum == nullptr) return op.inputs[1];
        return contains(origin(tensor(sum->inputs[1])).name, "mask") ? sum->inputs[1] : ir::none;
    }

    void find_mask(ir::TensorId id) {
        if (id == ir::none) return;
        const ir::Op* const conversion = maker_of<ir::Copy>(id);
        const ir::Tensor& mask = tensor(conversion != nullptr ? conversion->inputs[0] : id);
        if (!is_unwritten_leaf(mask)) return;
        add({Feed::Kind::mask, mask, 0, window_of(mask)});
        result_.positions = std::min(result_.positions, mask.shape[0]);
    }

    /// Whether the client has filled the mask so that it hides cells from before those that it shows.
    bool holds_window(const ir::Tensor& mask) const {
        if (!origin(mask).is_readable || !holds_floats(mask.type) || !mask.has_dense_rows()) return false;
        std::vector<float> row(mask.shape[0]);
        info(mask.type).decode(origin(mask).data + mask.offset, row.data(), mask.shape[0]);
        const auto is_hidden = [](float entry) { return entry <= -1e4F; };
        const auto first_shown = std::ranges::find_if_not(row, is_hidden);
        const auto after = std::find_if(first_shown, row.end(), [](float entry) { return entry != 0; });
        return first_shown != row.begin() && after != first_shown && std::all_of(after, row.end(), is_hidden);
    }

    int64_t window_of(const ir::Tensor& entries) const {
        const Origin& mask = origin(entries);
        const std::string& name = mask.name;
        if (std::ranges::none_of(std::array{"window", "swa", "slid", "local"},
                                 [&](const char* word) { return contains(name, word); })) {
            require(!holds_window(entries),
                    "the mask {} slides. Give its window's length in its name, as in 'window_mask.512'.", mask.label);
            return INT32_MAX;
        }
        int32_t window = 0;
        std::from_chars(name.data() + name.find_last_not_of("0123456789") + 1, name.data() + name.size(), window);
        require(window > 0, "the name of the mask {} does not end with its window's length, as in 'window_mask.512'",
                mask.label);
        return window;
    }

    void find_look_up(const ir::Op& op) {
        const ir::Tensor& table = tensor(op.inputs[0]);
        const ir::Tensor& indices = tensor(op.inputs[1]);
        if (!is_unwritten_leaf(indices)) return;
        if (table.shape[1] == 1) return add({Feed::Kind::zero, indices});
        if (!is_unwritten_leaf(table)) return;
        require_one_token(indices, indices.elements());
        if (fed_with(Feed::Kind::position).contains(indices.buffer) || contains(origin(indices).name, "pos")) {
            return add_position(indices, table.shape[1]);
        }
        add({Feed::Kind::token, indices});
        result_.tokens = std::min(result_.tokens, table.shape[1]);
    }

    void find_recurrent_state() {
        const std::set<ir::BufferId> positions = fed_with(Feed::Kind::position);
        for (const ir::Op& op : program_.ops) {
            const bool by_position = op.operation.is<ir::SetRows>() && positions.contains(tensor(op.inputs[1]).buffer);
            if (written_.contains(tensor(op.output).buffer) && !by_position)
                result_.recurrent.push_back(tensor(op.output));
        }
    }

    void check_token() const {
        const std::set<ir::BufferId> tokens = fed_with(Feed::Kind::token);
        require(!tokens.empty(), "the graph has no token input: no leaf is the index of a get_rows on weights");
        require(tokens.size() == 1, "both {} and {} look like the token. Put 'pos' in the name of a position.",
                graph_.origins[*tokens.begin()].label, graph_.origins[*tokens.rbegin()].label);
    }

    void check_masks() const {
        const Feed* causal = nullptr;
        for (const Feed& feed : result_.feeds) {
            if (feed.kind != Feed::Kind::mask) continue;
            require(writes_cache_ || feed.tensor.shape[0] == 1,
                    "the graph masks with {}, but does not store to its cache with set_rows, so it fits one position",
                    origin(feed.tensor).label);
            if (feed.window != INT32_MAX) continue;
            if (causal == nullptr) causal = &feed;
            require(causal->tensor.buffer == feed.tensor.buffer,
                    "the masks {} and {} cannot be told apart. Name one that slides like 'window_mask.512'.",
                    origin(causal->tensor).label, origin(feed.tensor).label);
        }
    }

    void check_other_leaves() const {
        for (const ir::Op& op : program_.ops) {
            for (const ir::TensorId id : op.inputs) {
                if (id == ir::none || tensor(id).empty() || !is_unwritten_leaf(tensor(id))) continue;
                const Origin& leaf = origin(tensor(id));
                require(!leaf.is_input, "a step cannot fill the input {}, which {} reads", leaf.label,
                        ir::info(op.operation.id()).name);
                require(leaf.data != nullptr, "{} has no memory, and is not an input that a step can fill", leaf.label);
            }
        }
    }

    TokenGraph& graph_;
    ir::Program& program_;
    std::set<ir::BufferId> written_;
    bool writes_cache_ = false;
    Feeds result_;
};

}  // namespace

Feeds find_feeds(TokenGraph& graph) {
    return Recognition(graph).run();
}

}  // namespace tenon::runtime
