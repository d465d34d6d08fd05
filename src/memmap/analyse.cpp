#include <algorithm>
#include <map>

#include "memmap/names.h"
#include "memmap/plan.h"
#include "memmap/usage.h"

namespace tenon::memmap {
namespace {

/// Where the file does not say, a buffer is the client's if half of its tensors are named like weights or caches.
void recognise_client(Plan& plan, const Buffer& buffer) {
    const size_t named = std::ranges::count_if(
        buffer.tensors, [&](size_t index) { return parse_name(plan.tensors[index].name).role != Role::client; });
    if (2 * named < buffer.tensors.size()) return;
    for (const size_t index : buffer.tensors) plan.tensors[index].storage = Storage::client;
}

/// A tensor lives from its row until any of its bytes is overwritten.
void infer_lifetimes(Plan& plan, const Buffer& buffer) {
    std::map<uint64_t, Tensor*> alive_by_end;
    for (const size_t row : buffer.tensors) {
        Tensor& tensor = plan.tensors[row];
        if (tensor.storage == Storage::client) continue;
        tensor.used = {row, plan.rows};
        if (tensor.bytes.size() == 0) continue;
        auto old = alive_by_end.upper_bound(tensor.bytes.begin);
        while (old != alive_by_end.end() && old->second->bytes.begin < tensor.bytes.end) {
            old->second->used.end = row;
            old = alive_by_end.erase(old);
        }
        alive_by_end[tensor.bytes.end] = &tensor;
    }
}

Role role_of(const Plan& plan, const Buffer& buffer) {
    uint64_t bytes[std::size(role_names)] = {};
    for (const size_t index : buffer.tensors) {
        const Tensor& tensor = plan.tensors[index];
        if (tensor.storage != Storage::client) return Role::compute;
        bytes[static_cast<size_t>(parse_name(tensor.name).role)] += tensor.bytes.size();
    }
    return static_cast<Role>(std::ranges::max_element(bytes) - bytes);
}

std::vector<Layer> layers_of(const Plan& plan, const Buffer& buffer) {
    // Tied embeddings are two tensors in the same bytes, to be counted once.
    std::map<std::pair<uint64_t, uint64_t>, size_t> distinct;
    for (const size_t index : buffer.tensors) {
        distinct.emplace(std::pair(plan.tensors[index].bytes.begin, plan.tensors[index].bytes.end), index);
    }
    std::map<std::pair<std::string_view, std::optional<uint32_t>>, Layer> by_number;
    for (const auto& [bytes, index] : distinct) {
        const Tensor& tensor = plan.tensors[index];
        if (tensor.bytes.size() == 0) continue;
        const NameParts name = parse_name(tensor.name);
        Layer& layer = by_number[{name.stack, name.layer}];
        layer.number = name.layer;
        layer.tensors.push_back(index);
        layer.bytes += tensor.bytes.size();
    }
    std::vector<Layer> layers;
    layers.reserve(by_number.size());
    for (auto& [key, layer] : by_number) layers.push_back(std::move(layer));
    return layers;
}

}  // namespace

void analyse(Plan& plan) {
    plan.steps = std::max<uint64_t>(plan.rows - plan.leaves, 1);
    for (size_t index = 0; index < plan.tensors.size(); ++index) {
        const Tensor& tensor = plan.tensors[index];
        plan.steps = std::max(plan.steps, tensor.used.end);
        if (!tensor.buffer) continue;
        Buffer& buffer = plan.buffers[*tensor.buffer];
        (tensor.source ? buffer.views : buffer.tensors).push_back(index);
    }
    for (Buffer& buffer : plan.buffers) {
        if (plan.inferred) {
            recognise_client(plan, buffer);
            infer_lifetimes(plan, buffer);
        }
        buffer.role = role_of(plan, buffer);
        buffer.usage = measure_usage(plan, buffer);
        if (buffer.role == Role::weights || buffer.role == Role::cache) buffer.layers = layers_of(plan, buffer);
    }
    for (Tensor& view : plan.tensors) {
        if (!view.source) continue;
        view.storage = plan.tensors[*view.source].storage;
        if (plan.inferred) view.used = plan.tensors[*view.source].used;
    }
    if (plan.inferred) {
        plan.warnings.emplace_back(
            "Lifetimes are inferred: each tensor lives from its row until it is overwritten. Live bytes are "
            "estimates.");
    }
}

}  // namespace tenon::memmap
