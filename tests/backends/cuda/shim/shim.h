#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

// Two imaginary GPUs that run the CUDA back end's own sources on the host. Device 0 runs blocks, warps and lanes in
// rising order and device 1 in falling order, because a missing barrier may show in only one of them.
//
// The shim is stricter than CUDA, and aborts where that might go wrong only now and then. Queued work runs as late
// as it may, and a device's memory can be touched only while that device is working.
namespace shim {

[[noreturn]] void abort_with(const char* misuse);

inline void expect(bool condition, const char* misuse) {
    if (!condition) abort_with(misuse);
}

void expect_no_capture();

/// Queues the work, or adds it to the graph that the stream is capturing.
void enqueue(cudaStream_t stream, std::function<void()> work);

/// Queues `thread` once for each thread of a grid.
cudaError_t launch(cudaStream_t stream, unsigned blocks, unsigned threads, std::function<void()> thread);

void run_grid(unsigned blocks, unsigned threads, bool falling, const std::function<void()>& thread);

/// A barrier, which all the block's threads must reach from the same line. Says whether any voted yes.
bool meet_block(bool vote, int line);

/// Gives the value of the lane whose number differs by `distance`, bit by bit. All 32 must call.
uint32_t exchange_in_warp(uint32_t value, int distance);

/// Calls by the host since the process began.
struct Counts {
    int captures = 0;
    int graph_launches = 0;
    int kernel_launches = 0;
    int blas_products = 0;
};
Counts& counts();

}  // namespace shim
