#pragma once

#include <cuda_runtime_api.h>

#include "device/kernel_family.h"
#include "device/view.h"
#include "ir/ops.h"

// What the host's side of the module asks of the kernels.
namespace tenon::cuda {

class Blas;

/// What the choice of a kernel or of its grid may depend on. Working memory may not.
struct Hardware {
    explicit Hardware(const cudaDeviceProp& properties)
        : multiprocessors(properties.multiProcessorCount),
          shared_bytes_of_block(static_cast<int>(properties.sharedMemPerBlockOptin)),
          shared_bytes_of_multiprocessor(static_cast<int>(properties.sharedMemPerMultiprocessor)),
          reserved_bytes_of_block(static_cast<int>(properties.reservedSharedMemPerBlock)),
          copies_asynchronously(properties.major >= 8) {
        if (properties.major < 8) {
            give_up(device::KernelFamily::batch_products);
            give_up(device::KernelFamily::batch_attention);
        }
    }

    bool has(device::KernelFamily family) const { return (lacking >> static_cast<int>(family) & 1) == 0; }
    void give_up(device::KernelFamily family) { lacking |= 1U << static_cast<int>(family); }

    int multiprocessors;
    int shared_bytes_of_block;
    int shared_bytes_of_multiprocessor;
    /// What the driver adds to each block's shared memory.
    int reserved_bytes_of_block;
    /// From global to shared memory.
    bool copies_asynchronously;
    /// A bit for each KernelFamily.
    unsigned lacking = 0;
};

/// Where launches go.
struct Stream {
    cudaStream_t handle;
    /// Queues on the same stream. Null without cuBLAS.
    Blas* blas;
    /// A kernel that meets an index outside its table sets this.
    int* fault;
    Hardware hardware;
};

/// A step of a Program. Without addresses, it is only being asked about, and its views have no data.
struct Step {
    const ir::Program& program;
    ir::Step ops;
    device::Addresses addresses = {};

    device::View view(ir::TensorId id) const {
        if (id != ir::none && addresses.empty()) return {program.tensors[id], nullptr};
        return device::view_of(program, id, addresses);
    }
    device::View in(int index) const { return view(ops.front().inputs[index]); }
    device::View out() const { return view(ops.back().output); }

    const ir::Operation& operation() const { return ops.front().operation; }
    template <class Params>
    Params parameters() const {
        return operation().as<Params>();
    }
};

/// A row of the kernel table.
struct OpKernel {
    bool (*accepts)(const Step&);
    void (*enqueue)(const Step&, const Stream&);
    int64_t (*scratch_bytes)(const Step&) = nullptr;
};

/// Kernels count in an int, and round counts up to whole blocks of threads.
inline constexpr int64_t most_items = INT32_MAX - (1 << 16);

constexpr bool is_float(Type type) {
    return type == Type::f32 || type == Type::f16 || type == Type::bf16;
}

/// What kernels assume of the address of every element or block: the largest power of two that divides its size,
/// up to the 16 bytes of the widest load.
inline int64_t alignment_of(Type type) {
    const int64_t bytes = info(type).block_bytes | 16;
    return bytes & -bytes;
}

/// Null if there is none for the step's types, shapes or strides.
const OpKernel* kernel_for(const Step& step);

/// Gives the current device the tables that kernels read.
void enqueue_codebooks(cudaStream_t stream);

enum class Peak { read, int8, f32 };

/// Queues work that is limited by one thing only, and returns its bytes or multiply-adds. `memory` must hold zeros.
double enqueue_peak(const Stream& stream, Peak peak, int threads, void* memory, size_t bytes);

}  // namespace tenon::cuda
