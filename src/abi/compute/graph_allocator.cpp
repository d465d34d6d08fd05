// ggml_gallocr. It is not told which back end will compute the graph. One that lies in the CPU's memory alone is
// compiled for the CPU, and any other has its ops planned unfused.

#include <algorithm>

#include "abi/boundary.h"
#include "abi/compute/allocation_files.h"
#include "abi/compute/run_record.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "ggml-alloc.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

/// The buffer that the client has chosen for each node and leaf, by position. Without any, all go in the first.
struct BufferIds {
    std::vector<int> nodes;
    std::vector<int> leaves;

    BufferIds() = default;
    BufferIds(const ggml_cgraph& graph, const int* node_ids, const int* leaf_ids) {
        if (node_ids != nullptr) nodes.assign(node_ids, node_ids + graph.n_nodes);
        if (leaf_ids != nullptr) leaves.assign(leaf_ids, leaf_ids + graph.n_leafs);
    }
};

}  // namespace

/// As in ggml, ids with the same buffer type share one buffer.
struct ggml_gallocr {
    Arenas arenas;
    int buffer_count;
    BufferIds reserved_ids = {};
    runtime::ProgramCache cache = {};
    PlannedGraph housed = {};

    void require_id(int id) const {
        require(id >= 0 && id < buffer_count, "the graph allocator has {} buffers, so none is {}", buffer_count, id);
    }

    LoweredGraph lower_into(const ggml_cgraph& graph, const BufferIds& ids) const {
        LoweredGraph lowered = lower(graph, &arenas);
        if (arenas.memory().kinds().size() == 1) return lowered;
        ir::Program& program = lowered.source.program;
        for (const auto& [tensors, chosen] :
             {std::pair{nodes_of(graph), &ids.nodes}, {leaves_of(graph), &ids.leaves}}) {
            require(chosen->empty() || chosen->size() == tensors.size(),
                    "the graph differs from the one that buffers were chosen for. Call ggml_gallocr_reserve_n again.");
            for (size_t i = 0; i < chosen->size(); ++i) {
                const ir::BufferId buffer = program.tensors[lowered.client.tensors.find(tensors[i])].buffer;
                if (lowered.client.owners[buffer] != tensors[i] || !program.buffers[buffer].planned()) continue;
                require_id((*chosen)[i]);
                program.buffers[buffer].arena = arenas.arena_of((*chosen)[i]);
            }
        }
        return lowered;
    }

    runtime::Target target_for(const LoweredGraph& lowered) const {
        const device::Device* const cpu = cpu_device_handle()->device;
        const auto is_elsewhere = [&](const device::MemoryKind* home) {
            return home != nullptr && !cpu->can_access(*home);
        };
        runtime::Target target{{}, arenas.memory().kinds()};
        if (target.arenas == std::vector{&cpu->memory()} && std::ranges::none_of(lowered.source.homes, is_elsewhere))
            target.devices = {cpu};
        return target;
    }

    PlannedGraph plan(const ggml_cgraph& graph, const BufferIds& ids) const {
        LoweredGraph lowered = lower_into(graph, ids);
        const runtime::Target target = target_for(lowered);
        return plan_once(std::move(lowered), target, {});
    }

    void allocate(const ggml_cgraph& graph) {
        arenas.vacate();
        LoweredGraph lowered = lower_into(graph, reserved_ids);
        const runtime::Target target = target_for(lowered);
        auto program = cache.get(std::move(lowered.source), target, arenas.memory().sizes(), lowered.client.naming());
        housed = {std::move(lowered.client), std::move(program), target.arenas};
        housed.map_number = map_if_asked(graph, housed, arenas);
        arenas.house(housed);
        if (!target.devices.empty()) arenas.offer_to_cpu(graph);
    }
};

namespace {

ggml_gallocr& allocator(ggml_gallocr_t galloc) {
    return deref(galloc, "the graph allocator");
}

}  // namespace

ggml_gallocr_t ggml_gallocr_new_n(ggml_backend_buffer_type_t* bufts, int n_bufs) {
    return guard([&] {
        require(n_bufs > 0, "a graph allocator needs at least one buffer type, not {}", n_bufs);
        return new ggml_gallocr{Arenas({&deref(bufts, "the list of buffer types"), static_cast<size_t>(n_bufs)}),
                                n_bufs};
    });
}

ggml_gallocr_t ggml_gallocr_new(ggml_backend_buffer_type_t buft) {
    return ggml_gallocr_new_n(&buft, 1);
}

void ggml_gallocr_free(ggml_gallocr_t galloc) {
    update_run_record();
    delete galloc;
}

bool ggml_gallocr_reserve(ggml_gallocr_t galloc, ggml_cgraph* graph) {
    return ggml_gallocr_reserve_n(galloc, graph, nullptr, nullptr);
}

bool ggml_gallocr_reserve_n(ggml_gallocr_t galloc, ggml_cgraph* graph, const int* node_buffer_ids,
                            const int* leaf_buffer_ids) {
    return guard_reporting(false, [&] {
        allocator(galloc).reserved_ids = {deref(graph, "the graph"), node_buffer_ids, leaf_buffer_ids};
        const PlannedGraph planned = galloc->plan(*graph, galloc->reserved_ids);
        map_if_asked(*graph, planned, galloc->arenas);
        galloc->arenas.reserve(planned);
        return true;
    });
}

void ggml_gallocr_reserve_n_size(ggml_gallocr_t galloc, ggml_cgraph* graph, const int* node_buffer_ids,
                                 const int* leaf_buffer_ids, size_t* sizes) {
    guard([&] {
        const BufferIds ids(deref(graph, "the graph"), node_buffer_ids, leaf_buffer_ids);
        const Arenas& arenas = allocator(galloc).arenas;
        std::ranges::copy(arenas.by_type(galloc->plan(*graph, ids).compiled().sizes),
                          &deref(sizes, "the list of sizes"));
    });
}

bool ggml_gallocr_alloc_graph(ggml_gallocr_t galloc, ggml_cgraph* graph) {
    return guard_reporting(false, [&] {
        allocator(galloc).allocate(deref(graph, "the graph"));
        return true;
    });
}

size_t ggml_gallocr_get_buffer_size(ggml_gallocr_t galloc, int buffer_id) {
    return guard([&] {
        allocator(galloc).require_id(buffer_id);
        return galloc->arenas.by_type(galloc->arenas.memory().sizes())[buffer_id];
    });
}
