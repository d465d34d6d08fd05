// Runs a block's threads as fibers. A warp goes as far as it can, to the next barrier, before another starts.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

namespace tenon::cuda {

/// With a margin that shows a write past its end.
constinit thread_local uint4 resident_memory[shim::most_shared_bytes / sizeof(uint4) + 64]{};

}  // namespace tenon::cuda

// swapcontext makes a system call each time, and a product switches millions of times.
extern "C" void shim_switch_stack(void** from, void* to);
asm(R"(
    .pushsection .text
    .globl shim_switch_stack
    .hidden shim_switch_stack
shim_switch_stack:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    pop %rax
    jmp *%rax
    .popsection
)");

namespace shim {
namespace {

constexpr unsigned warp_size = 32;
constexpr std::byte spoilt{0xff};
constexpr int margin_bytes = sizeof tenon::cuda::resident_memory - most_shared_bytes;

/// Where a fiber has stopped: at one of these, or else at the barrier on that line.
constexpr int finished = 0;
constexpr int in_exchange = -1;

struct Copy {
    void* to;
    const void* from;
    size_t bytes;
    size_t group;
};

struct Fiber {
    /// Not a power of two, or the tops of all stacks would compete for the same cache sets.
    alignas(16) std::array<void*, 4096 + 40> stack;
    void* top;
    int stop;
    uint64_t offered;
    uint64_t received;
    int distance;
    std::vector<Copy> copies;
    size_t groups;
};

std::array<Fiber, 1024> fibers;
void* scheduler;
const std::function<void()>* kernel;
std::span<std::byte> shared_memory;
bool votes;
bool outcome;

Fiber& stop_at(int stop) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.stop = stop;
    shim_switch_stack(&fiber.top, scheduler);
    return fiber;
}

[[noreturn]] void run_threads() {
    for (;;) {
        (*kernel)();
        expect(fibers[threadIdx.x].copies.empty(), "a thread ends without waiting for its copies");
        stop_at(finished);
    }
}

void resume(unsigned thread) {
    Fiber& fiber = fibers[thread];
    if (fiber.top == nullptr) {
        // From the top: a return address, the entry point, and six registers.
        fiber.stack.end()[-2] = reinterpret_cast<void*>(run_threads);
        fiber.top = &fiber.stack.end()[-8];
    }
    threadIdx.x = thread;
    shim_switch_stack(&scheduler, fiber.top);
}

unsigned in_order(unsigned index, unsigned count, bool falling) {
    return falling ? count - 1 - index : index;
}

void run_warp(unsigned first, bool falling) {
    Fiber* const lanes = &fibers[first];
    for (;;) {
        for (unsigned i = 0; i < warp_size; ++i) resume(first + in_order(i, warp_size, falling));
        unsigned exchanging = 0;
        for (unsigned i = 0; i < warp_size; ++i) exchanging += lanes[i].stop == in_exchange ? 1 : 0;
        if (exchanging == 0) return;
        expect(exchanging == warp_size, "only part of a warp reached a shuffle");
        for (unsigned i = 0; i < warp_size; ++i) lanes[i].received = lanes[i ^ lanes[i].distance].offered;
    }
}

void run_block(unsigned threads, bool falling) {
    const unsigned warps = threads / warp_size;
    do {
        votes = false;
        for (unsigned i = 0; i < warps; ++i) run_warp(in_order(i, warps, falling) * warp_size, falling);
        for (unsigned i = 0; i < threads; ++i) {
            expect(fibers[i].stop == fibers[0].stop, "only part of a block reached a barrier");
        }
        outcome = votes;
    } while (fibers[0].stop != finished);
}

}  // namespace

void abort_with(const char* misuse) {
    std::fprintf(stderr, "CUDA shim: %s\n", misuse);
    std::abort();
}

void run_grid(Grid grid, bool falling, const std::function<void()>& thread) {
    expect(grid.threads % warp_size == 0, "a block is not made of whole warps");
    kernel = &thread;
    gridDim.x = grid.blocks;
    blockDim.x = grid.threads;
    const auto with_margin =
        std::as_writable_bytes(std::span(tenon::cuda::resident_memory)).first(grid.shared_bytes + margin_bytes);
    shared_memory = with_margin.first(grid.shared_bytes);
    for (unsigned i = 0; i < grid.blocks; ++i) {
        blockIdx.x = in_order(i, grid.blocks, falling);
        std::ranges::fill(with_margin, spoilt);
        run_block(grid.threads, falling);
        expect(std::ranges::count(with_margin.subspan(grid.shared_bytes), spoilt) == margin_bytes,
               "a block writes past its shared memory");
    }
}

void start_copy(void* to, const void* from, size_t bytes) {
    auto* const target = static_cast<std::byte*>(to);
    expect((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes == 0, "a copy is misaligned");
    expect(target >= shared_memory.data() && target + bytes <= shared_memory.data() + shared_memory.size(),
           "a copy leaves shared memory");
    std::fill_n(target, bytes, spoilt);
    Fiber& fiber = fibers[threadIdx.x];
    fiber.copies.push_back({to, from, bytes, fiber.groups});
}

void commit_copies() {
    ++fibers[threadIdx.x].groups;
}

void finish_copies(size_t groups_left) {
    Fiber& fiber = fibers[threadIdx.x];
    std::erase_if(fiber.copies, [&](const Copy& copy) {
        const bool is_due = copy.group + groups_left < fiber.groups;
        if (is_due) std::memcpy(copy.to, copy.from, copy.bytes);
        return is_due;
    });
}

bool meet_block(bool vote, int line) {
    votes |= vote;
    stop_at(line);
    return outcome;
}

uint64_t exchange_in_warp(uint64_t value, int distance) {
    fibers[threadIdx.x].offered = value;
    fibers[threadIdx.x].distance = distance;
    return stop_at(in_exchange).received;
}

}  // namespace shim
