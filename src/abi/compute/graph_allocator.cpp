// ggml_gallocr. It does not know which back end will compute the graph, so it plans the ops unfused.

#include "abi/compute/allocation_files.h"
#include "abi/compute/execution.h"
#include "abi/tensor.h"
#include "ggml-alloc.h"

using namespace tenon;
using namespace tenon::abi;

/// Every buffer type is host memory, so as in ggml when the types are the same, buffer 0 serves all ids.
struct ggml_gallocr {
    Arena arena;
    int buffer_count;
    LoweredGraph housed = {};
};

namespace {

Arena& arena_of(ggml_gallocr_t galloc) {
    return deref(galloc, "the graph allocator").arena;
}

}  // namespace

ggml_gallocr_t ggml_gallocr_new_n(ggml_backend_buffer_type_t* bufts, int n_bufs) {
    return guard([&] {
        require(n_bufs > 0, "a graph allocator needs at least one buffer type, not {}", n_bufs);
        return new ggml_gallocr{Arena(deref(bufts, "the list of buffer types")), n_bufs};
    });
}

ggml_gallocr_t ggml_gallocr_new(ggml_backend_buffer_type_t buft) {
    return ggml_gallocr_new_n(&buft, 1);
}

void ggml_gallocr_free(ggml_gallocr_t galloc) {
    delete galloc;
}

bool ggml_gallocr_reserve(ggml_gallocr_t galloc, ggml_cgraph* graph) {
    return guard_reporting(false, [&] {
        Arena& arena = arena_of(galloc);
        LoweredGraph lowered = lower(deref(graph, "the graph"), arena.buffer());
        const int64_t bytes = plan_memory(lowered, 0);
        map_if_asked(*graph, lowered, arena);
        arena.reserve(bytes);
        return true;
    });
}

bool ggml_gallocr_reserve_n(ggml_gallocr_t galloc, ggml_cgraph* graph, const int* /*node_buffer_ids*/,
                            const int* /*leaf_buffer_ids*/) {
    return ggml_gallocr_reserve(galloc, graph);
}

void ggml_gallocr_reserve_n_size(ggml_gallocr_t galloc, ggml_cgraph* graph, const int* /*node_buffer_ids*/,
                                 const int* /*leaf_buffer_ids*/, size_t* sizes) {
    guard([&] {
        LoweredGraph lowered = lower(deref(graph, "the graph"), arena_of(galloc).buffer());
        deref(sizes, "the list of sizes") = plan_memory(lowered, 0);
        std::fill_n(sizes + 1, galloc->buffer_count - 1, 0);
    });
}

bool ggml_gallocr_alloc_graph(ggml_gallocr_t galloc, ggml_cgraph* graph) {
    return guard_reporting(false, [&] {
        Arena& arena = arena_of(galloc);
        arena.vacate();
        galloc->housed = lower(deref(graph, "the graph"), arena.buffer());
        const int64_t bytes = plan_memory(galloc->housed, arena.size());
        map_if_asked(*graph, galloc->housed, arena);
        arena.house(galloc->housed, bytes);
        return true;
    });
}

size_t ggml_gallocr_get_buffer_size(ggml_gallocr_t galloc, int buffer_id) {
    return guard([&]() -> size_t {
        const Arena& arena = arena_of(galloc);
        require(buffer_id >= 0 && buffer_id < galloc->buffer_count, "the graph allocator has {} buffers, so none is {}",
                galloc->buffer_count, buffer_id);
        return buffer_id == 0 ? arena.size() : 0;
    });
}
