#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "backends/cuda/module/blas.h"
#include "backends/cuda/module/ops.h"
#include "backends/cuda/module/status.h"

namespace tenon::cuda {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// For the current device.
Event make_event(unsigned flags = cudaEventDisableTiming);

/// The work of one GPU, nearly all in one stream, so that transfers and graphs are ordered without further events.
/// Any thread may call. Each call makes the GPU that thread's current device, and leaves it so.
class Queue {
public:
    Queue(int ordinal, std::string name, const Hardware& hardware)
        : ordinal_(ordinal), name_(std::move(name)), hardware_(hardware) {}

    int ordinal() const { return ordinal_; }

    /// Throws OutOfMemory.
    std::byte* allocate(size_t bytes);
    /// Waits for the work that may still use the memory.
    void free(std::byte* memory) noexcept;

    /// Queued, but `from` may be reused on return.
    void upload(std::byte* to, const std::byte* from, size_t bytes);
    /// In a stream of its own, and done on return.
    void upload_alongside(std::byte* to, const std::byte* from, size_t bytes);
    void download(std::byte* to, const std::byte* from, size_t bytes);
    void copy(std::byte* to, const std::byte* from, size_t bytes);
    /// After the work that both have queued, and before what either queues next. The caller waits for neither.
    void copy_from(Queue& peer, std::byte* to, const std::byte* from, size_t bytes);
    void fill(std::byte* to, uint8_t value, size_t bytes);

    /// Records what `enqueue` launches, and runs none of it.
    Graph capture(const std::function<void(const Stream&)>& enqueue);
    void launch(const Graph& graph);
    /// Lets `work` use the stream directly, with no other thread in between.
    void exclusively(const std::function<void(const Stream&)>& work);

    Hardware hardware() {
        const std::lock_guard lock(mutex_);
        return hardware_;
    }
    void give_up(device::KernelFamily family) {
        const std::lock_guard lock(mutex_);
        hardware_.give_up(family);
    }

    uint64_t record();
    void wait(uint64_t event);
    /// Throws, once, if a kernel has met an index outside its table.
    void report_fault();

private:
    struct Staging {
        Owned<std::byte*, cudaFreeHost> memory;
        /// After the last copy that used it.
        Event idle;
    };

    /// Made on first use, because a context takes time and device memory.
    struct State {
        State();

        Owned<cudaStream_t, cudaStreamDestroy> work;
        Owned<cudaStream_t, cudaStreamDestroy> copier;
        /// Nothing runs on it.
        Owned<cudaStream_t, cudaStreamDestroy> recorder;
        std::array<Staging, 2> staging;
        /// Where the next upload goes.
        int open_staging = 0;
        size_t staged_bytes = 0;
        /// Event n is in place n % size, until a later one takes that place.
        std::array<Event, 16> events;
        uint64_t event_count = 0;
        /// For other queues to wait for.
        Event meeting = make_event();
        /// Host memory that kernels can write.
        Owned<int*, cudaFreeHost> fault;
        std::optional<Blas> blas;
    };

    std::unique_lock<std::mutex> enter();
    void wait_on_device_for(Queue& peer);

    int ordinal_;
    std::string name_;
    Hardware hardware_;
    std::mutex mutex_;
    std::optional<State> state_;
};

}  // namespace tenon::cuda
