#include "backends/cpu/executable.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

#include "base/arithmetic.h"
#include "base/spin.h"

namespace tenon::cpu {
namespace {

constexpr int max_threads = 512;

/// One thread's share of a phase's items, in grains. Its owner takes from the front, so that it streams through
/// memory; threads that have run out take from the back.
class alignas(64) Share {
public:
    struct alignas(8) Range {
        uint32_t first;
        uint32_t end;
    };

    void assign(Range range) { whole_ = range; }
    void refill() { left_.store(whole_, std::memory_order_relaxed); }

    /// Takes half of what is left, so that claims are few, and those at the end are small. Empty if none is left.
    Range take(bool from_front) {
        Range left = left_.load(std::memory_order_relaxed);
        while (left.first < left.end) {
            const uint32_t count = divide_up(left.end - left.first, 2);
            const uint32_t cut = from_front ? left.first + count : left.end - count;
            const Range front{left.first, cut};
            const Range back{cut, left.end};
            if (left_.compare_exchange_weak(left, from_front ? back : front, std::memory_order_relaxed)) {
                return from_front ? front : back;
            }
        }
        return {0, 0};
    }

private:
    Range whole_{};
    std::atomic<Range> left_;
};

/// A stage is over when its items are done, not when every thread has come by. So a thread that the system has put
/// aside holds nobody up, unless it is in the middle of an item.
struct alignas(64) Progress {
    int64_t items;
    std::atomic<int64_t> items_left;
};

/// Fetches the start of a thread's next share of weights while it has nothing else to do. Memory is the limit in
/// decode, and would otherwise lie idle during attention and at every meeting.
class IdlePrefetcher {
public:
    void aim_at(const Streams& streams) {
        if (streams.start == streams_.start) return;
        streams_ = streams;
        // More could push what was fetched first out of the second-level cache.
        streams_.bytes = std::min<int64_t>(streams.bytes, (256 << 10) / streams.count);
        done_ = 0;
    }

    /// Returns false if nothing is left to fetch.
    bool fetch(int bytes) {
        if (done_ >= streams_.bytes) return false;
        for (; bytes > 0; done_ += 64) {
            for (int i = 0; i < streams_.count; ++i, bytes -= 64) {
                __builtin_prefetch(streams_.start + i * streams_.distance + done_, 0, 2);
            }
        }
        return true;
    }

private:
    Streams streams_;
    int64_t done_ = 0;
};

/// A few milliseconds' worth, in whole grains.
int64_t items_between_polls(const Phase& phase) {
    constexpr int64_t cost_between_polls = 64 << 20;
    return std::max<int64_t>(cost_between_polls / (phase.grain() * phase.item_cost()), 1) * phase.grain();
}

/// Tells a thread whether the run has been halted. That of the calling thread also asks the caller, and halts it.
class StopPoller {
public:
    StopPoller(std::atomic<bool>& halted, const std::function<bool()>& should_stop, int thread)
        : halted_(halted), should_stop_(thread == 0 && should_stop ? &should_stop : nullptr) {}

    bool halted() {
        if (should_stop_ != nullptr && (*should_stop_)()) halted_ = true;
        return halted_.load(std::memory_order_relaxed);
    }

    /// For each turn of a busy wait, which may last as long as another thread's share. Asks once a millisecond.
    bool halted_while_waiting() {
        if (should_stop_ != nullptr && ++turns_ % 64 == 0) {
            const auto now = std::chrono::steady_clock::now();
            if (now >= next_question_) {
                next_question_ = now + std::chrono::milliseconds(1);
                return halted();
            }
        }
        return halted_.load(std::memory_order_relaxed);
    }

private:
    std::atomic<bool>& halted_;
    const std::function<bool()>* should_stop_;
    uint32_t turns_ = 0;
    std::chrono::steady_clock::time_point next_question_;
};

class StagedExecutable final : public device::Executable {
public:
    StagedExecutable(std::vector<Stage> stages, std::shared_ptr<WorkerPool> workers)
        : stages_(std::move(stages)), workers_(std::move(workers)), progress_(stages_.size()) {
        for (const Stage& stage : stages_) {
            for (const auto& phase : stage) {
                jobs_.push_back({phase.get(), 0, phase->grain(), items_between_polls(*phase)});
                worth_threads_ |= !phase->is_light();
            }
        }
    }

    device::Outcome run(const device::RunOptions& options) override {
        prepare(options);
        ThreadPool& pool = options.pool != nullptr ? *options.pool : workers_->threads;
        pool.run(threads_, [this](int thread) {
            try {
                work(thread);
            } catch (...) {
                if (!halted_.exchange(true)) error_ = std::current_exception();
            }
        });
        for (int thread = 0; thread < threads_; ++thread) {
            std::vector<TraceEvent>& events = workers_->each[thread].events;
            if (!events.empty()) write_trace(thread, std::exchange(events, {}));
        }
        if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
        return halted_ ? device::Outcome::stopped : device::Outcome::finished;
    }

private:
    struct Job {
        const Phase* phase;
        int64_t items;
        int64_t grain;
        int64_t items_between_polls;
    };

    void prepare(const device::RunOptions& options) {
        const int threads = worth_threads_ ? std::clamp(options.threads, 1, max_threads) : 1;
        if (std::ssize(workers_->each) < threads) workers_->each.resize(threads);
        if (threads != threads_) {
            for (const Job& job : jobs_) workers_->furnish(*job.phase, threads);
            divide_among(threads);
        }
        for (int thread = 0; thread < threads_; ++thread) {
            Worker& worker = workers_->each[thread];
            worker.options = &options;
            worker.threads = threads_;
        }
        halted_ = false;
        for (Share& share : shares_) share.refill();
        for (Progress& progress : progress_) progress.items_left.store(progress.items, std::memory_order_relaxed);
    }

    void divide_among(int threads) {
        threads_ = 0;
        shares_ = std::vector<Share>(jobs_.size() * threads);
        streams_.assign((stages_.size() + 1) * threads, {});
        size_t index = jobs_.size();
        for (size_t stage = stages_.size(); stage-- > 0;) {
            const std::span streams = std::span(streams_).subspan(stage * threads, threads);
            std::copy_n(streams_.begin() + (stage + 1) * threads, threads, streams.begin());
            progress_[stage].items = 0;
            for (const size_t first_job = index - stages_[stage].size(); index > first_job;) {
                Job& job = jobs_[--index];
                progress_[stage].items += job.items = job.phase->items(threads);
                const int64_t grains = divide_up(job.items, job.grain);
                for (int thread = 0; thread < threads; ++thread) {
                    const auto first = static_cast<uint32_t>(divide_up(grains * thread, threads));
                    const auto end = static_cast<uint32_t>(divide_up(grains * (thread + 1), threads));
                    shares_[index * threads + thread].assign({first, end});
                    if (first == end) continue;
                    const Streams own = job.phase->streams(first * job.grain, std::min(end * job.grain, job.items));
                    if (own.bytes > 0) streams[thread] = own;
                }
            }
        }
        threads_ = threads;
    }

    /// Runs what it can get of one thread's share of a job, and returns how many items that was.
    int64_t drain(size_t index, int owner, bool own, Worker& worker, StopPoller& poller) {
        const Job& job = jobs_[index];
        Share& share = shares_[index * threads_ + owner];
        int64_t done = 0;
        for (Share::Range range = share.take(own); range.first < range.end; range = share.take(own)) {
            if (worker.phase != job.phase) worker.start(job.phase);
            const int64_t end = std::min(range.end * job.grain, job.items);
            for (int64_t first = range.first * job.grain; first < end;) {
                const int64_t count = std::min(end - first, job.items_between_polls);
                job.phase->run(first, first + count, worker);
                first += count;
                done += count;
                if (count == job.items_between_polls && poller.halted()) return done;
            }
        }
        return done;
    }

    void work(int thread) {
        Worker& worker = workers_->each[thread];
        worker.start(nullptr);
        StopPoller poller(halted_, worker.options->should_stop, thread);
        IdlePrefetcher prefetcher;
        size_t first_job = 0;
        for (size_t stage = 0; stage < stages_.size(); ++stage) {
            if (poller.halted()) return;

            const size_t end_job = first_job + stages_[stage].size();
            std::atomic<int64_t>& items_left = progress_[stage].items_left;
            bool over = false;
            for (int step = 0; step < threads_ && !over; ++step) {
                const int owner = thread + step < threads_ ? thread + step : thread + step - threads_;
                int64_t done = 0;
                for (size_t job = first_job; job < end_job; ++job) {
                    done += drain(job, owner, step == 0, worker, poller);
                    if (halted_.load(std::memory_order_relaxed)) return;
                }
                over = done > 0 ? items_left.fetch_sub(done) == done : items_left.load() == 0;
            }
            // The first lines are on their way while the next stage prepares its activations.
            prefetcher.aim_at(streams_[(stage + 1) * threads_ + thread]);
            prefetcher.fetch(4096);
            for (Spin spin; !over && items_left.load() != 0;) {
                if (poller.halted_while_waiting()) return;
                if (!prefetcher.fetch(512)) spin.wait();
            }
            first_job = end_job;
        }
    }

    std::vector<Stage> stages_;
    std::shared_ptr<WorkerPool> workers_;
    std::vector<Job> jobs_;
    bool worth_threads_ = false;

    int threads_ = 0;
    /// For each job, one for each thread.
    std::vector<Share> shares_;
    /// For each stage and thread: the thread's first streams in that stage or a later one.
    std::vector<Streams> streams_;
    std::vector<Progress> progress_;
    alignas(64) std::atomic<bool> halted_ = false;
    std::exception_ptr error_;
};

}  // namespace

void WorkerPool::furnish(const Phase& phase, int count) {
    count = std::clamp(count, 1, max_threads);
    if (std::ssize(each) < count) each.resize(count);
    for (int thread = 0; thread < count; ++thread) phase.furnish(each[thread]);
}

std::unique_ptr<device::Executable> make_executable(std::vector<Stage> stages, std::shared_ptr<WorkerPool> workers) {
    return std::make_unique<StagedExecutable>(std::move(stages), std::move(workers));
}

}  // namespace tenon::cpu
