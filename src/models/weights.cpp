#include "models/weights.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "models/architecture.h"
#include "models/library.h"

namespace tenon::models {
namespace {

using Members = std::vector<const StoredTensor*>;

/// The layer whose device holds a tensor. What several layers share goes with the output, the first to be offloaded.
int64_t home_layer(const StoredTensor& tensor, int64_t output, bool tied_embeddings) {
    if (tensor.name == "token_embd.weight" && !tied_embeddings) return 0;
    return layer_of(tensor.name).value_or(output);
}

/// Whether a tensor serves only as the weights of a product.
bool is_only_multiplied(const StoredTensor& tensor) {
    return tensor.shape.rank() == 2 && tensor.name != "token_embd.weight" && !tensor.name.ends_with("conv1d.weight");
}

/// Divides a device's tensors into buffers: runs of neighbours in a file, or for copies as many as a buffer takes.
std::vector<Members> divide(const Members& tensors, ggml_backend_dev_t device) {
    const bool mapped = maps_host_memory(device);
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
    std::vector<Members> groups;
    const StoredTensor* previous = nullptr;
    size_t filled = 0;
    for (const StoredTensor* tensor : tensors) {
        const size_t size = round_up(tensor->size(), ggml_backend_buft_get_alignment(type));
        const bool joins = previous != nullptr && (mapped ? tensor == previous + 1 && tensor->file == previous->file
                                                          : filled + size <= ggml_backend_buft_get_max_size(type));
        if (!joins) groups.emplace_back();
        groups.back().push_back(tensor);
        filled = (joins ? filled : 0) + size;
        previous = tensor;
    }
    return groups;
}

}  // namespace

Weights::Weights(const ModelFile& file, Placement placement, Backing backing, const UploadProgress& progress)
    : hyperparameters_(file.hyperparameters), placement_(std::move(placement)), backing_(backing) {
    const std::vector<StoredTensor>& stored = file.checkpoint.tensors;
    const bool tied = has_tied_embeddings(stored);
    const int64_t layers = hyperparameters_.layers;
    ggml_backend_buffer_type_t row_split_type = placement_.row_split_type();
    if (placement_.split == Placement::Split::tensor && placement_.layers > 0)
        tensor_split_ = std::make_unique<TensorSplit>(file, placement_);

    // Tokens are then looked up where they are, in the mapped file. If the output uses that table, it has a copy.
    const bool looks_up_on_host = tensor_split_ || placement_.has_ranks();
    std::optional<StoredTensor> output_copy;
    std::vector<std::pair<const StoredTensor*, ggml_backend_dev_t>> homes;
    for (const StoredTensor& tensor : stored) {
        if (is_draft(hyperparameters_, tensor.name)) continue;
        const bool stays = looks_up_on_host && tensor.name == "token_embd.weight";
        homes.emplace_back(&tensor,
                           stays ? find_device("CPU") : placement_.device_of(home_layer(tensor, layers, tied), layers));
        if (!stays || !tied) continue;
        output_copy.emplace(tensor).name = "output.weight";
        homes.emplace_back(&*output_copy, placement_.device_of(layers, layers));
    }

    Members copied;
    bool any_mapped = false;
    for (ggml_backend_dev_t device : placement_.devices()) {
        const bool mapped = maps_host_memory(device);
        ggml_backend_buffer_type_t split_type = tensor_split_ ? tensor_split_type(device) : row_split_type;
        Members whole;
        Members split;
        for (const auto& [tensor, home] : homes) {
            if (home != device) continue;
            const bool is_split = split_type != nullptr && !mapped && (tensor_split_ || is_only_multiplied(*tensor));
            (is_split ? split : whole).push_back(tensor);
            if (!mapped) copied.push_back(tensor);
            any_mapped |= mapped;
        }
        for (const Members& members : divide(whole, device)) add_group(device, members);
        if (!split.empty()) add_group(device, split, split_type);
    }
    if (backing == Backing::measured) return;
    upload(copied, progress);
    if (any_mapped && !looks_up_on_host) std::ranges::for_each(file.checkpoint.files, &MappedFile::populate);
}

ggml_backend_buffer_type_t Weights::tensor_split_type(ggml_backend_dev_t device) const {
    return tensor_split_ && has_own_memory(device) ? tensor_split_->buffer_type() : nullptr;
}

void Weights::upload(const Members& tensors, const UploadProgress& progress) const {
    uint64_t total = 0;
    for (const StoredTensor* stored : tensors) total += stored->size();
    uint64_t done = 0;
    for (const StoredTensor* stored : tensors) {
        ggml_backend_tensor_set(find(stored->name), stored->bytes.data(), 0, stored->size());
        done += stored->size();
        if (progress) progress(done, total);
    }
}

void Weights::add_group(ggml_backend_dev_t device, const Members& members, ggml_backend_buffer_type_t split_type) {
    TensorGroup& group = groups_.emplace_back(device, members.size(), split_type);
    for (const StoredTensor* stored : members) tensors_[stored->name] = stored->declare(group.context(), stored->type);

    if (maps_host_memory(device)) {
        const bool real = backing_ == Backing::real;
        std::vector<size_t> offsets;
        for (const StoredTensor* stored : members) offsets.push_back(stored->offset - members[0]->offset);
        group.map(real ? members[0]->bytes.data() : nullptr, offsets.back() + members.back()->size(), offsets);
    } else {
        checked(group.allocate(backing_), "cannot load the weights");
    }
    ggml_backend_buffer_set_usage(group.buffer(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

ggml_tensor* Weights::output_matrix() const {
    ggml_tensor* own = find("output.weight");
    return own != nullptr ? own : find("token_embd.weight");
}

ggml_tensor* Weights::find(const std::string& name) const {
    const auto found = tensors_.find(name);
    return found != tensors_.end() ? found->second : nullptr;
}

}  // namespace tenon::models
