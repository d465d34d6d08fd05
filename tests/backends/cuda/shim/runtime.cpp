// Devices, memory, streams, events and graphs.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda/shim/shim.h"
#include "base/arithmetic.h"

using shim::expect;
using Work = std::function<void()>;
using Clock = std::chrono::steady_clock;

struct ShimGraph {
    int device;
    std::vector<Work> nodes = {};
};

struct ShimStream {
    int device;
    std::deque<Work> pending = {};
    uint64_t done = 0;
    std::unique_ptr<ShimGraph> capture = nullptr;
};

struct ShimEvent {
    int device;
    bool is_timed;
    ShimStream* stream = nullptr;
    uint64_t position = 0;
    std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

namespace {

constexpr int device_count = 2;
constexpr size_t memory_size = size_t{4} << 30;
constexpr size_t page = 4096;

/// Sizes by address.
using Ranges = std::map<const std::byte*, size_t>;

bool covers(const Ranges& ranges, const void* first, size_t bytes) {
    const auto* const start = static_cast<const std::byte*>(first);
    const auto after = ranges.upper_bound(start);
    return after != ranges.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

struct Machine {
    /// Held by every call that uses the rest.
    std::recursive_mutex mutex;
    Ranges of_devices[device_count];
    Ranges pinned;
    /// What each kernel may ask for.
    std::map<const void*, size_t> shared_bytes[device_count];
    std::vector<ShimStream*> streams;
};

Machine& machine() {
    static auto* const instance = new Machine;
    return *instance;
}

auto hold() {
    return std::unique_lock(machine().mutex);
}

thread_local int current_device = 0;
thread_local int captures_under_way = 0;

size_t free_bytes() {
    size_t used = 0;
    for (const auto& [start, size] : machine().of_devices[current_device]) used += size;
    return memory_size - used;
}

/// An allocation ends where its last page does, and the page after that is never accessible.
std::byte* first_page(const std::byte* start) {
    return const_cast<std::byte*>(start) - reinterpret_cast<uintptr_t>(start) % page;
}

/// Calls nest, since one device can wait for the other.
void protect(int device, int protection) {
    static int users[device_count];
    if (protection == PROT_NONE ? --users[device] > 0 : users[device]++ > 0) return;
    for (const auto& [start, size] : machine().of_devices[device]) {
        mprotect(first_page(start), tenon::round_up(size, page), protection);
    }
}

void run_until(ShimStream& stream, uint64_t position) {
    expect(stream.capture == nullptr, "the host waits for a stream that is being captured");
    if (stream.done >= position) return;
    protect(stream.device, PROT_READ | PROT_WRITE);
    for (; stream.done < position; ++stream.done) {
        stream.pending.front()();
        stream.pending.pop_front();
    }
    protect(stream.device, PROT_NONE);
}

uint64_t end_of(const ShimStream& stream) {
    return stream.done + stream.pending.size();
}

/// For what the back end has no reason to put into a graph.
cudaError_t enqueue_uncaptured(cudaStream_t stream, Work work) {
    expect(stream->capture == nullptr, "a transfer, event or graph is queued during a capture");
    shim::enqueue(stream, std::move(work));
    return cudaSuccess;
}

}  // namespace

namespace shim {

Counts& counts() {
    static Counts instance;
    return instance;
}

void expect_no_capture() {
    expect(captures_under_way == 0, "a call that may allocate or synchronise is made during a capture");
}

void enqueue(cudaStream_t stream, Work work) {
    const auto lock = hold();
    expect(stream != nullptr && stream->device == current_device, "work is queued for a device that is not current");
    if (stream->capture != nullptr) return stream->capture->nodes.push_back(std::move(work));
    stream->pending.push_back(std::move(work));
}

cudaError_t allow_shared_bytes(const void* kernel, size_t bytes) {
    if (bytes > most_shared_bytes) return cudaErrorInvalidValue;
    const auto lock = hold();
    machine().shared_bytes[current_device][kernel] = bytes;
    return cudaSuccess;
}

cudaError_t launch(cudaStream_t stream, const void* kernel, Grid grid, Work thread) {
    if (grid.blocks == 0 || grid.blocks > INT32_MAX || grid.threads == 0 || grid.threads > 1024)
        return cudaErrorInvalidConfiguration;
    const auto lock = hold();
    if (grid.shared_bytes > machine().shared_bytes[current_device].try_emplace(kernel, 48 << 10).first->second)
        return cudaErrorInvalidValue;
    ++counts().kernel_launches;
    if (grid.shared_bytes > 0) ++counts().launches_with_dynamic_memory;
    enqueue(stream,
            [=, falling = current_device == 1, thread = std::move(thread)] { run_grid(grid, falling, thread); });
    return cudaSuccess;
}

}  // namespace shim

const char* cudaGetErrorString(cudaError_t status) {
    return status == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    *count = device_count;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    *properties = {.name = {},
                   .major = 8,
                   .minor = 6,
                   .integrated = std::getenv("SHIM_INTEGRATED") != nullptr ? 1 : 0,
                   .l2CacheSize = 4096,
                   .multiProcessorCount = device == 0 ? 1 : 5,
                   .maxThreadsPerMultiProcessor = 64,
                   .sharedMemPerBlockOptin = shim::most_shared_bytes,
                   .sharedMemPerMultiprocessor = shim::most_shared_bytes + 1024,
                   .reservedSharedMemPerBlock = 1024,
                   .pciDomainID = 0,
                   .pciBusID = 0xa0 + device,
                   .pciDeviceID = 0};
    std::snprintf(properties->name, sizeof properties->name, "Host shim, %s order", device == 0 ? "rising" : "falling");
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= device_count) return cudaErrorInvalidValue;
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    const auto lock = hold();
    *free = free_bytes();
    *total = memory_size;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
    const auto lock = hold();
    shim::expect_no_capture();
    if (bytes > free_bytes()) return cudaErrorMemoryAllocation;
    const size_t size = tenon::round_up<size_t>(bytes, 256);
    const size_t paged = tenon::round_up(size, page);
    void* const pages = mmap(nullptr, paged + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return cudaErrorMemoryAllocation;
    // What has not been written reads as NaN, as far as that is cheap.
    std::memset(pages, 0xff, std::min<size_t>(paged, 4 << 20));
    mprotect(pages, paged + page, PROT_NONE);
    std::byte* const start = static_cast<std::byte*>(pages) + paged - size;
    machine().of_devices[current_device][start] = size;
    *memory = start;
    return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
    const auto lock = hold();
    shim::expect_no_capture();
    for (const ShimStream* stream : machine().streams) {
        expect(stream->device != current_device || (stream->pending.empty() && stream->capture == nullptr),
               "memory is freed while its device is busy");
    }
    const auto range = machine().of_devices[current_device].extract(static_cast<std::byte*>(memory));
    expect(!range.empty(), "memory is freed that the current device does not have");
    munmap(first_page(range.key()), tenon::round_up(range.mapped(), page) + page);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags) {
    if (bytes > memory_size) return cudaErrorMemoryAllocation;
    *memory = std::aligned_alloc(page, tenon::round_up(bytes, page));
    return cudaHostRegister(*memory, bytes, flags);
}

cudaError_t cudaFreeHost(void* memory) {
    expect(memory == nullptr || cudaHostUnregister(memory) == cudaSuccess, "host memory is freed that is not pinned");
    std::free(memory);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void* memory, size_t bytes, unsigned /*flags*/) {
    const auto lock = hold();
    shim::expect_no_capture();
    const bool is_new = machine().pinned.emplace(static_cast<std::byte*>(memory), bytes).second;
    return is_new ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostUnregister(void* memory) {
    const auto lock = hold();
    return machine().pinned.erase(static_cast<std::byte*>(memory)) == 1 ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    const auto lock = hold();
    attributes->type = covers(machine().pinned, address, 1) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    const auto lock = hold();
    const bool up = kind == cudaMemcpyHostToDevice;
    if (kind == cudaMemcpyDeviceToDevice) {
        expect(covers(machine().of_devices[stream->device], to, bytes), "a copy leaves its allocation");
    } else if (!up) {
        expect(covers(machine().pinned, to, bytes), "a download's target is not pinned");
    }
    expect(covers(machine().of_devices[stream->device], up ? to : from, bytes), "a copy leaves its allocation");
    return enqueue_uncaptured(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                                cudaStream_t stream) {
    const auto lock = hold();
    expect(covers(machine().of_devices[to_device], to, bytes) && covers(machine().of_devices[from_device], from, bytes),
           "a copy leaves its allocation");
    return enqueue_uncaptured(stream, [=] {
        protect(from_device, PROT_READ | PROT_WRITE);
        std::memcpy(to, from, bytes);
        protect(from_device, PROT_NONE);
    });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    const auto lock = hold();
    expect(covers(machine().of_devices[stream->device], to, bytes), "a fill leaves its allocation");
    return enqueue_uncaptured(stream, [=] { std::memset(to, value, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    const auto lock = hold();
    *stream = machine().streams.emplace_back(new ShimStream{current_device});
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    const auto lock = hold();
    std::erase(machine().streams, stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    const auto lock = hold();
    run_until(*stream, end_of(*stream));
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    *event = new ShimEvent{current_device, flags != cudaEventDisableTiming};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    const auto lock = hold();
    expect(event->device == stream->device, "an event is recorded on another device than its own");
    event->stream = stream;
    event->position = end_of(*stream) + 1;
    return enqueue_uncaptured(stream, [time = event->time] { *time = Clock::now(); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    const auto lock = hold();
    return enqueue_uncaptured(stream,
                              [other = event->stream, position = event->position] { run_until(*other, position); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    const auto lock = hold();
    if (event->stream != nullptr) run_until(*event->stream, event->position);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    if (!start->is_timed || !end->is_timed) return cudaErrorInvalidValue;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
    const auto lock = hold();
    expect(stream->capture == nullptr, "a capture begins within another");
    stream->capture = std::make_unique<ShimGraph>(ShimGraph{stream->device});
    ++captures_under_way;
    ++shim::counts().captures;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    const auto lock = hold();
    expect(stream->capture != nullptr && captures_under_way-- == 1, "a capture ends that this thread did not begin");
    *graph = stream->capture.release();
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    // For the tests that run whole programs.
    if (std::getenv("SHIM_SHOW_GRAPHS") != nullptr) std::fprintf(stderr, "a graph of %zu nodes\n", graph->nodes.size());
    *executable = new ShimGraph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    const auto lock = hold();
    expect(executable->device == stream->device, "a graph is launched on another device than its own");
    ++shim::counts().graph_launches;
    for (const Work& node : executable->nodes) enqueue_uncaptured(stream, node);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return cudaGraphDestroy(executable);
}
