#include "models/memory/ranks.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/architecture.h"
#include "models/checkpoint/metadata.h"
#include "models/memory/cache_sizes.h"
#include "models/tensor_split.h"

namespace tenon::models {
namespace {

/// Rows that devices can share, in pieces no smaller than kernels' tiles or a quantised block.
int64_t pieces_of(int64_t length, ggml_type type) {
    return std::max<int64_t>(length / std::max<int64_t>(ggml_blck_size(type), 32), 1);
}

/// Every rank sends its term to every other, or for a long one first a slice of it and then a slice of the sum.
double seconds_to_reduce(double bytes, double ranks, const Network& network) {
    const bool in_slices = (ranks - 2) * bytes >= 128 << 10;
    const double round = network.latency + (ranks - 1) * bytes / (in_slices ? ranks : 1) / network.bytes_per_second;
    return in_slices ? 2 * round : round;
}

}  // namespace

RankPlanner::RankPlanner(const Checkpoint& checkpoint, const SessionOptions& options) {
    const Metadata keys = Metadata::of_architecture(checkpoint.metadata.get());
    const int64_t count = keys.count("block_count");
    require(count <= max_layers, "the model has {} layers, and the limit is {}", count, max_layers);
    layers_.resize(count + 1);
    context_ = options.context > 0 ? options.context : keys.count("context_length");
    activation_bytes_ = static_cast<double>(keys.count("embedding_length") * sizeof(float));
    const double used_experts = static_cast<double>(keys.count("expert_used_count", 1, 0)) /
                                static_cast<double>(std::max<int64_t>(keys.count("expert_count", 1, 0), 1));
    const bool tied = has_tied_embeddings(checkpoint.tensors);
    add_cache(checkpoint, options);

    for (const StoredTensor& tensor : checkpoint.tensors) {
        const bool is_embedding = tensor.name == "token_embd.weight";
        // Rank 0 reads one row of it for a token, from the file.
        if (is_embedding && !tied) continue;
        const int64_t index = std::min(layer_of(tensor.name).value_or(count), count);
        const auto has = [&](const char* word) { return tensor.name.find(word) != std::string::npos; };
        Layer& layer = layers_[index];
        Block* block = has(".ffn_") ? &layer.feed_forward : &layer.mixer;
        if (is_embedding || tensor.name == "output.weight") {
            block->pieces = pieces_of(tensor.shape.extents[1], GGML_TYPE_F32);
            logit_bytes_ = static_cast<double>(tensor.shape.extents[1] * sizeof(float));
        } else if (tensor.shape.rank() == 1 || has("ffn_gate_inp") || index == count) {
            block = &layer.rest;
        } else if (has(".ffn_down")) {
            block->pieces = pieces_of(tensor.shape.extents[0], tensor.type);
        } else if (has(".ssm_out")) {
            block->pieces = keys.count("ssm.group_count", 1, 0);
        }
        block->stored += static_cast<double>(tensor.size());
        block->read += static_cast<double>(tensor.size()) * (has("_exps") ? used_experts : 1);
    }
}

void RankPlanner::add_cache(const Checkpoint& checkpoint, const SessionOptions& options) {
    const std::vector<LayerCache> caches = cache_sizes(checkpoint, options);
    for (const StoredTensor& tensor : checkpoint.tensors) {
        const std::optional<int64_t> index = layer_of(tensor.name);
        // A recurrent layer has no such matrix, and no cache.
        if (!index || *index >= std::ssize(caches) || !tensor.name.ends_with(".attn_output.weight")) continue;
        const double bytes = caches[*index].token_bytes * static_cast<double>(context_);
        layers_[*index].mixer = {bytes, bytes / 2, std::llround(caches[*index].heads)};
    }
}

bool RankPlanner::can_split(RankSplit split, int64_t ranks) const {
    return ranks <= (split == RankSplit::tensor ? GGML_BACKEND_META_MAX_DEVICES : std::ssize(layers_));
}

std::vector<double> RankPlanner::parts_of(const Block& block, int64_t layer, RankSplit split, int64_t ranks) const {
    std::vector<double> parts(ranks, split == RankSplit::tensor ? 1 : 0);
    if (split == RankSplit::layer) {
        parts[(2 * layer + 1) * ranks / (2 * std::ssize(layers_))] = 1;
    } else if (block.pieces > 0) {
        std::ranges::transform(
            apportion(block.pieces, std::vector<float>(ranks, 1), layer), parts.begin(),
            [&](int64_t own) { return static_cast<double>(own) / static_cast<double>(block.pieces); });
    }
    return parts;
}

std::vector<uint64_t> RankPlanner::bytes_on_ranks(RankSplit split, int64_t ranks) const {
    std::vector<uint64_t> bytes(ranks);
    for (int64_t index = 0; index < std::ssize(layers_); ++index) {
        const auto& [mixer, feed_forward, rest] = layers_[index];
        for (const Block& block : {mixer, feed_forward, rest}) {
            const std::vector<double> parts = parts_of(block, index, split, ranks);
            for (int64_t rank = 0; rank < ranks; ++rank) bytes[rank] += std::llround(block.stored * parts[rank]);
        }
    }
    return bytes;
}

double RankPlanner::tokens_per_second(RankSplit split, int64_t ranks, double read_bytes_per_second,
                                      const Network& network) const {
    double seconds = 0;
    for (int64_t index = 0; index < std::ssize(layers_); ++index) {
        const auto& [mixer, feed_forward, rest] = layers_[index];
        for (const Block& block : {mixer, feed_forward, rest})
            seconds += block.read * std::ranges::max(parts_of(block, index, split, ranks)) / read_bytes_per_second;
    }
    if (ranks == 1) return 1 / seconds;
    const auto count = static_cast<double>(ranks);
    if (split == RankSplit::layer) {
        const double hop = network.latency + activation_bytes_ / network.bytes_per_second;
        seconds += (count - 1) * hop + network.latency + logit_bytes_ / network.bytes_per_second;
    } else {
        seconds += 2 * static_cast<double>(layers_.size() - 1) * seconds_to_reduce(activation_bytes_, count, network);
        seconds += 2 * network.latency + logit_bytes_ * (count - 1) / count / network.bytes_per_second;
    }
    return 1 / seconds;
}

}  // namespace tenon::models
