#include "backends/cuda/module/queue.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

constexpr size_t staging_bytes = 4 << 20;
/// What cuBLAS's manual recommends for the largest GPUs.
constexpr size_t blas_workspace_bytes = 32 << 20;

cudaStream_t make_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return stream;
}

void* allocate_mapped(size_t bytes) {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "pin host memory");
    return memory;
}

bool is_pinned(const std::byte* first, size_t bytes) {
    return std::ranges::all_of(std::array{first, first + bytes - 1}, [](const std::byte* address) {
        cudaPointerAttributes attributes{};
        return succeeded(cudaPointerGetAttributes(&attributes, address)) && attributes.type == cudaMemoryTypeHost;
    });
}

}  // namespace

bool succeeded(cudaError_t status) {
    if (status != cudaSuccess) cudaGetLastError();
    return status == cudaSuccess;
}

void check(cudaError_t status, const char* action) {
    if (succeeded(status)) return;
    int ordinal = 0;
    cudaGetDevice(&ordinal);
    const std::string message = format("CUDA device {} cannot {}: {}", ordinal, action, cudaGetErrorString(status));
    if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
    throw Error(message);
}

Event make_event(unsigned flags) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "create an event");
    return Event(event);
}

Queue::State::State()
    : work(make_stream()),
      copier(make_stream()),
      recorder(make_stream()),
      fault(static_cast<int*>(allocate_mapped(sizeof(int)))) {
    *fault = 0;
    for (Staging& half : staging) {
        half.memory.reset(static_cast<std::byte*>(allocate_mapped(staging_bytes)));
        half.idle = make_event();
    }
    for (Event& event : events) event = make_event();
    enqueue_codebooks(work.get());
}

std::unique_lock<std::mutex> Queue::enter() {
    std::unique_lock lock(mutex_);
    check(cudaSetDevice(ordinal_), "be selected");
    if (!state_) state_.emplace();
    return lock;
}

std::byte* Queue::allocate(size_t bytes) {
    const auto lock = enter();
    void* memory = nullptr;
    // Kernels may read to the end of the last aligned word.
    const cudaError_t status = cudaMalloc(&memory, std::max(bytes, round_up<size_t>(bytes + 1, 16)));
    if (!succeeded(status) && status == cudaErrorMemoryAllocation) {
        throw OutOfMemory(format("{} has no room for {} bytes", name_, Grouped{bytes}));
    }
    check(status, "allocate memory");
    return static_cast<std::byte*>(memory);
}

void Queue::free(std::byte* memory) noexcept {
    const std::lock_guard lock(mutex_);
    if (!succeeded(cudaSetDevice(ordinal_))) return;
    succeeded(cudaStreamSynchronize(state_->work.get()));
    succeeded(cudaFree(memory));
}

void Queue::upload(std::byte* to, const std::byte* from, size_t bytes) {
    const auto lock = enter();
    State& state = *state_;
    // A token's many small inputs share a buffer, so that none waits for the work queued before it.
    for (size_t done = 0; done < bytes;) {
        if (state.staged_bytes == staging_bytes) {
            check(cudaEventRecord(state.staging[state.open_staging].idle.get(), state.work.get()), "record an event");
            state.open_staging ^= 1;
            state.staged_bytes = 0;
            check(cudaEventSynchronize(state.staging[state.open_staging].idle.get()), "finish its work");
        }
        std::byte* const staged = state.staging[state.open_staging].memory.get() + state.staged_bytes;
        const size_t size = std::min(bytes - done, staging_bytes - state.staged_bytes);
        std::memcpy(staged, from + done, size);
        check(cudaMemcpyAsync(to + done, staged, size, cudaMemcpyHostToDevice, state.work.get()), "take a copy");
        state.staged_bytes += round_up<size_t>(size, 256);
        done += size;
    }
}

void Queue::upload_alongside(std::byte* to, const std::byte* from, size_t bytes) {
    const auto lock = enter();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, state_->copier.get()), "take a copy");
    check(cudaStreamSynchronize(state_->copier.get()), "take a copy");
}

void Queue::download(std::byte* to, const std::byte* from, size_t bytes) {
    if (bytes == 0) return;
    const auto lock = enter();
    State& state = *state_;
    const auto fetch = [&](std::byte* target, size_t offset, size_t size) {
        check(cudaMemcpyAsync(target, from + offset, size, cudaMemcpyDeviceToHost, state.work.get()), "give a copy");
    };
    if (is_pinned(to, bytes)) {
        fetch(to, 0, bytes);
        return check(cudaStreamSynchronize(state.work.get()), "finish its work");
    }
    // One buffer is emptied while the other fills. Uploads that are still in them come earlier in the stream.
    const size_t parts = divide_up(bytes, staging_bytes);
    const auto size_of = [&](size_t part) { return std::min(staging_bytes, bytes - part * staging_bytes); };
    for (size_t part = 0; part <= parts; ++part) {
        if (part < parts) {
            fetch(state.staging[part % 2].memory.get(), part * staging_bytes, size_of(part));
            check(cudaEventRecord(state.staging[part % 2].idle.get(), state.work.get()), "record an event");
        }
        if (part == 0) continue;
        const Staging& filled = state.staging[(part - 1) % 2];
        check(cudaEventSynchronize(filled.idle.get()), "finish its work");
        std::memcpy(to + (part - 1) * staging_bytes, filled.memory.get(), size_of(part - 1));
    }
}

void Queue::copy(std::byte* to, const std::byte* from, size_t bytes) {
    const auto lock = enter();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, state_->work.get()), "copy memory");
}

void Queue::wait_on_device_for(Queue& peer) {
    auto lock = peer.enter();
    cudaEvent_t event = peer.state_->meeting.get();
    check(cudaEventRecord(event, peer.state_->work.get()), "record an event");
    // Should another thread record it again meanwhile, this only waits for more.
    lock.unlock();
    lock = enter();
    check(cudaStreamWaitEvent(state_->work.get(), event, 0), "wait for another GPU");
}

void Queue::copy_from(Queue& peer, std::byte* to, const std::byte* from, size_t bytes) {
    wait_on_device_for(peer);
    exclusively([&](const Stream& stream) {
        check(cudaMemcpyPeerAsync(to, ordinal_, from, peer.ordinal_, bytes, stream.handle), "copy from another GPU");
    });
    peer.wait_on_device_for(*this);
}

void Queue::fill(std::byte* to, uint8_t value, size_t bytes) {
    const auto lock = enter();
    check(cudaMemsetAsync(to, value, bytes, state_->work.get()), "fill memory");
}

Graph Queue::capture(const std::function<void(const Stream&)>& enqueue) {
    const auto lock = enter();
    State& state = *state_;
    if (!state.blas && Blas::is_installed()) {
        // One workspace serves every graph, since they run one after another.
        void* workspace = nullptr;
        check(cudaMalloc(&workspace, blas_workspace_bytes), "allocate a workspace for cuBLAS");
        state.blas.emplace(state.recorder.get(), workspace, blas_workspace_bytes);
    }

    // In a stricter mode, another thread's allocation or a library's loading of a kernel could end the capture.
    check(cudaStreamBeginCapture(state.recorder.get(), cudaStreamCaptureModeRelaxed), "begin a graph");
    std::exception_ptr failure;
    try {
        enqueue({state.recorder.get(), state.blas ? &*state.blas : nullptr, state.fault.get(), hardware_});
    } catch (...) {
        failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(state.recorder.get(), &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
    if (failure) std::rethrow_exception(failure);
    check(status, "end a graph");
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "instantiate a graph");
    return Graph(graph);
}

void Queue::launch(const Graph& graph) {
    const auto lock = enter();
    check(cudaGraphLaunch(graph.get(), state_->work.get()), "launch a graph");
}

void Queue::exclusively(const std::function<void(const Stream&)>& work) {
    const auto lock = enter();
    work({state_->work.get(), nullptr, state_->fault.get(), hardware_});
}

uint64_t Queue::record() {
    const auto lock = enter();
    const uint64_t event = ++state_->event_count;
    check(cudaEventRecord(state_->events[event % state_->events.size()].get(), state_->work.get()), "record an event");
    return event;
}

void Queue::wait(uint64_t event) {
    // Other threads may go on queueing meanwhile.
    enter();
    check(cudaEventSynchronize(state_->events[event % state_->events.size()].get()), "finish its work");
}

void Queue::report_fault() {
    const auto lock = enter();
    require(std::atomic_ref(*state_->fault).exchange(0) == 0,
            "{}: the index of a row or of an expert lies outside its table", name_);
}

}  // namespace tenon::cuda
