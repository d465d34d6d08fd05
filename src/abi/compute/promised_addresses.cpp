#include "abi/compute/promised_addresses.h"

#include <algorithm>

#include "abi/tensor.h"
#include "compile/compile.h"

namespace tenon::abi {
namespace {

bool is_used_by_client(const ir::Buffer& buffer) {
    return buffer.filled_by_client() || buffer.read_by_client();
}

}  // namespace

PromisedAddresses::PromisedAddresses(const PlannedGraph& allocated, const Arenas& arenas) {
    for (size_t id = 0; id < allocated.owners.size(); ++id) {
        const ir::Buffer& buffer = allocated.program().buffers[id];
        if (buffer.planned() && allocated.owners[id] != nullptr)
            places_.emplace(allocated.owners[id], Place{buffer, allocated.compiled().addresses[id]});
    }
    for (int arena = 0; arena < arenas.memory().count(); ++arena) memories_.push_back(arenas.memory().memory(arena));
}

const PromisedAddresses::Place* PromisedAddresses::place_of(const PlannedGraph& plan, ir::BufferId buffer) const {
    const auto found = buffer < std::ssize(plan.owners) ? places_.find(plan.owners[buffer]) : places_.end();
    const bool fits = found != places_.end() && found->second.buffer.size >= plan.program().buffers[buffer].size;
    return fits ? &found->second : nullptr;
}

bool PromisedAddresses::can_take(const PlannedGraph& plan) const {
    return std::ranges::all_of(plan.exchanged, [&](ir::BufferId buffer) {
        const Place* const place = place_of(plan, buffer);
        if (place == nullptr) return false;
        const bool is_input = plan.program().buffers[buffer].filled_by_client();
        return is_input ? place->buffer.filled_by_client() : place->buffer.read_by_client();
    });
}

bool PromisedAddresses::differs_from(const PlannedGraph& plan, const Arenas& arenas) const {
    for (int arena = 0; arena < std::ssize(memories_); ++arena) {
        if (memories_[arena] != arenas.memory().memory(arena)) return true;
    }
    for (ir::BufferId buffer = 0; buffer < std::ssize(plan.owners); ++buffer) {
        const Place* const place = place_of(plan, buffer);
        if (place != nullptr && is_used_by_client(place->buffer) && place->address != plan.compiled().addresses[buffer])
            return true;
    }
    return false;
}

void PromisedAddresses::return_from(const PlannedGraph& plan, Arenas& arenas) const {
    // All is read before any is written, since the two plans may share memory.
    std::vector<std::pair<const Place*, std::vector<std::byte>>> contents;
    for (ir::BufferId id = 0; id < std::ssize(plan.owners); ++id) {
        const ir::Buffer& buffer = plan.program().buffers[id];
        const Place* const place = place_of(plan, id);
        if (place == nullptr || !buffer.planned() || buffer.size == 0 || !compile::outlasts_run(place->buffer))
            continue;
        arenas.memory()
            .memory(buffer.arena)
            ->read(buffer.offset, contents.emplace_back(place, buffer.size).second.data(), buffer.size);
    }
    for (const auto& [place, bytes] : contents)
        memories_[place->buffer.arena]->write(place->buffer.offset, bytes.data(), bytes.size());

    arenas.show(memories_);
    for (ir::TensorId id = 0; id < plan.compiled().client_tensors; ++id) {
        const ir::Tensor& placed = plan.program().tensors[id];
        if (plan.program().buffers[placed.buffer].storage == ir::Storage::external) continue;
        const Place* const place = place_of(plan, placed.buffer);
        const ir::Buffer& buffer = place != nullptr ? place->buffer : plan.program().buffers[placed.buffer];
        arenas.point(plan.tensors[id], buffer.arena, place != nullptr ? place->address + placed.offset : nullptr);
    }
}

}  // namespace tenon::abi
