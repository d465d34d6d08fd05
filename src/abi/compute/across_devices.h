#pragma once

#include "abi/compute/execution.h"

// What the scheduler does to a graph whose tensors lie in several kinds of memory.
namespace tenon::abi {

/// Turns each product of weights in a split buffer into one product for each device. It comes before placing.
void split_products(LoweredGraph& graph, Backends backends);

/// Chooses arenas and adds transfers. Each tensor that the compiler has added then gets a ggml_tensor too.
void connect_devices(LoweredGraph& graph, Backends backends, const Arenas& arenas);

/// Keeps until the end of the run what is copied from one device to another. An observer of a node reads its sources
/// where they were made, and not from their mirrors.
void keep_transferred(LoweredGraph& graph);

/// The graph's nodes and the copies between devices, in the order in which they run.
std::vector<ggml_tensor*> nodes_with_copies(const ggml_cgraph& graph, const LoweredGraph& plan);

}  // namespace tenon::abi
