#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

// Two imaginary GPUs that run the CUDA back end's own sources on the host. Device 0 runs blocks, warps and lanes in
// rising order and device 1 in falling order, because a missing barrier may show in only one of them. They also
// differ in their number of multiprocessors, which no result may depend on.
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

struct Grid {
    unsigned blocks;
    unsigned threads;
    /// Of dynamic shared memory, which reads as NaN when a block starts.
    size_t shared_bytes = 0;
};

/// What GPUs of compute capability 8.6 give a block that asks.
inline constexpr size_t most_shared_bytes = 99 << 10;

/// For the current device.
cudaError_t allow_shared_bytes(const void* kernel, size_t bytes);

/// Queues `thread` once for each thread of a grid.
cudaError_t launch(cudaStream_t stream, const void* kernel, Grid grid, std::function<void()> thread);

void run_grid(Grid grid, bool falling, const std::function<void()>& thread);

/// A copy to dynamic shared memory spoils its target at once, and fills it only when its thread has waited for it.
void start_copy(void* to, const void* from, size_t bytes);
/// Makes a group of the thread's copies since the last.
void commit_copies();
/// Waits for all but the thread's latest groups.
void finish_copies(size_t groups_left);

/// A barrier, which all the block's threads must reach from the same line. Says whether any voted yes.
bool meet_block(bool vote, int line);

/// Gives the value of the lane whose number differs by `distance`, bit by bit. All 32 must call.
uint64_t exchange_in_warp(uint64_t value, int distance);

/// Calls by the host since the process began.
struct Counts {
    int captures = 0;
    int graph_launches = 0;
    int kernel_launches = 0;
    int launches_with_dynamic_memory = 0;
    int blas_products = 0;
    /// By each lane.
    int64_t tensor_core_products = 0;
};
Counts& counts();

/// What a test may make go wrong.
struct Faults {
    bool idle_tensor_cores = false;
};
Faults& faults();

}  // namespace shim
