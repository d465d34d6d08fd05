#include "backends/cpu/limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/thread_pool.h"

namespace tenon::cpu {
namespace {

/// The best rate, over several rounds, of sharing `pieces` calls of `work`, which returns how much it did.
double best_rate(ThreadPool& pool, int threads, int pieces, const std::function<int64_t(int)>& work) {
    constexpr int rounds = 8;
    double best = 0;
    for (int round = 0; round < rounds; ++round) {
        std::atomic<int> next = 0;
        std::atomic<int64_t> total = 0;
        const auto start = std::chrono::steady_clock::now();
        pool.run(threads, [&](int /*thread*/) {
            for (int piece = next++; piece < pieces; piece = next++) total += work(piece);
        });
        const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        best = std::max(best, static_cast<double>(total) / seconds.count());
    }
    return best;
}

}  // namespace

device::Limits measure_limits(const Kernels& kernels, int threads) {
    // Together, far more than the caches of most processors hold.
    constexpr int pieces = 512;
    constexpr int64_t piece_bytes = 2 << 20;
    const auto memory = device::host_memory().allocate(pieces * piece_bytes);
    memory->expect_dense_use();
    memory->fill(0, 1, memory->size());

    ThreadPool pool;
    constexpr int64_t repeats = 100'000;
    const PeakKernels& peak = kernels.peak;
    return {best_rate(pool, threads, pieces,
                      [&](int piece) { return peak.read(memory->base() + piece * piece_bytes, piece_bytes); }),
            best_rate(pool, threads, 64 * threads, [&](int) { return peak.multiply_bytes(repeats); }),
            best_rate(pool, threads, 64 * threads, [&](int) { return peak.multiply_floats(repeats); })};
}

}  // namespace tenon::cpu
