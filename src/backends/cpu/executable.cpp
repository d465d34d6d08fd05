#include "backends/cpu/executable.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <numeric>
#include <utility>

#include "backends/cpu/work_sharing.h"
#include "base/arithmetic.h"
#include "base/spin.h"

namespace tenon::cpu {
namespace {

constexpr int max_threads = 512;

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

/// A stage is over when its items are done, not when every thread has come by. So a thread that the system has put
/// aside holds nobody up, unless it is in the middle of an item.
class StagedExecutable final : public device::Executable {
public:
    StagedExecutable(std::vector<Stage> stages, std::shared_ptr<WorkerPool> workers)
        : stages_(std::move(stages)), workers_(std::move(workers)) {
        for (const Stage& stage : stages_) {
            for (const auto& phase : stage) {
                jobs_.push_back({phase.get(), 0, phase->grain(), items_between_polls(*phase)});
                worth_threads_ |= !phase->is_light();
            }
        }
    }

    device::Outcome run(const device::RunOptions& options) override {
        ThreadPool& pool = options.pool != nullptr ? *options.pool : workers_->threads;
        prepare(options, pool);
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

    void prepare(const device::RunOptions& options, const ThreadPool& pool) {
        const int threads = worth_threads_ ? std::clamp(options.threads, 1, max_threads) : 1;
        if (std::ssize(workers_->each) < threads) workers_->each.resize(threads);
        if (threads != threads_) {
            for (const Job& job : jobs_) workers_->furnish(*job.phase, threads);
            divide_among(pool.weights(threads));
        }
        for (int thread = 0; thread < threads_; ++thread) {
            Worker& worker = workers_->each[thread];
            worker.options = &options;
            worker.threads = threads_;
        }
        if (halted_.exchange(false)) {
            run_ = 0;
            for (Share& share : shares_) share.reset();
            for (Progress& progress : progress_) progress.reset();
        }
        ++run_;
    }

    Progress& progress_of_team(size_t stage, int team) { return progress_[stage * (teams_ + 1) + team]; }
    /// A single team needs no second count.
    Progress& progress_of_stage(size_t stage) { return progress_of_team(stage, teams_ > 1 ? teams_ : 0); }

    void divide_among(const std::vector<int>& weights) {
        const auto threads = static_cast<int>(weights.size());
        std::vector<int64_t> starts(threads + 1);
        std::partial_sum(weights.begin(), weights.end(), starts.begin() + 1);
        threads_ = 0;
        run_ = 0;
        teams_ = divide_up(threads, team_size);
        shares_ = std::vector<Share>(jobs_.size() * threads);
        progress_ = std::vector<Progress>(stages_.size() * (teams_ + 1));
        streams_.assign((stages_.size() + 1) * threads, {});
        size_t index = jobs_.size();
        for (size_t stage = stages_.size(); stage-- > 0;) {
            const std::span streams = std::span(streams_).subspan(stage * threads, threads);
            std::copy_n(streams_.begin() + (stage + 1) * threads, threads, streams.begin());
            for (const size_t first_job = index - stages_[stage].size(); index > first_job;) {
                Job& job = jobs_[--index];
                job.items = job.phase->items(threads);
                const int64_t grains = divide_up(job.items, job.grain);
                for (int thread = 0; thread < threads; ++thread) {
                    const auto first = static_cast<uint32_t>(divide_up(grains * starts[thread], starts.back()));
                    const auto end = static_cast<uint32_t>(divide_up(grains * starts[thread + 1], starts.back()));
                    shares_[index * threads + thread].assign({first, end});
                    if (first == end) continue;
                    const int64_t end_item = std::min(end * job.grain, job.items);
                    Progress& team = progress_of_team(stage, thread / team_size);
                    Progress& all_teams = progress_of_team(stage, teams_);
                    if (team.parts() == 0) all_teams.assign(all_teams.parts() + 1);
                    team.assign(team.parts() + end_item - first * job.grain);
                    const Streams own = job.phase->streams(first * job.grain, end_item);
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
        for (Share::Range range = share.take(own, run_); range.first < range.end; range = share.take(own, run_)) {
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

    /// Runs what is left of the shares of a team's members, beginning with the one whose place in it is the thread's.
    void help_team(size_t stage, size_t first_job, int team, int thread, StopPoller& poller) {
        Progress& progress = progress_of_team(stage, team);
        const int members = std::min(team_size, threads_ - team * team_size);
        for (int step = 0; step < members; ++step) {
            const int owner = team * team_size + (thread % team_size + step) % members;
            if (owner != thread && progress.is_complete(run_)) return;
            int64_t done = 0;
            for (size_t job = first_job; job < first_job + stages_[stage].size(); ++job) {
                done += drain(job, owner, owner == thread, workers_->each[thread], poller);
                if (halted_.load(std::memory_order_relaxed)) return;
            }
            if (done == 0 || !progress.add(done, run_)) continue;
            if (teams_ > 1) progress_of_stage(stage).add(1, run_);
            return;
        }
    }

    void work(int thread) {
        Worker& worker = workers_->each[thread];
        worker.start(nullptr);
        StopPoller poller(halted_, worker.options->should_stop, thread);
        IdlePrefetcher prefetcher;
        size_t first_job = 0;
        for (size_t stage = 0; stage < stages_.size(); ++stage) {
            if (poller.halted()) return;

            const int own_team = thread / team_size;
            help_team(stage, first_job, own_team, thread, poller);
            // The first lines are on their way while the next stage prepares its activations.
            prefetcher.aim_at(streams_[(stage + 1) * threads_ + thread]);
            prefetcher.fetch(8192);
            Spin spin;
            for (int64_t turn = 1; !progress_of_stage(stage).is_complete(run_); ++turn) {
                if (poller.halted_while_waiting()) return;
                // Other teams usually finish by themselves within a few turns, and sooner if nobody reads their lines.
                constexpr int turns_between_teams = 16;
                if (turn % turns_between_teams == 0 && turn / turns_between_teams < teams_) {
                    help_team(stage, first_job, (own_team + static_cast<int>(turn / turns_between_teams)) % teams_,
                              thread, poller);
                } else if (!prefetcher.fetch(512)) {
                    spin.wait();
                }
            }
            first_job += stages_[stage].size();
        }
    }

    std::vector<Stage> stages_;
    std::shared_ptr<WorkerPool> workers_;
    std::vector<Job> jobs_;
    bool worth_threads_ = false;

    int threads_ = 0;
    int teams_ = 0;
    uint64_t run_ = 0;
    /// For each job, one for each thread.
    std::vector<Share> shares_;
    /// For each stage and thread: the thread's first streams in that stage or a later one.
    std::vector<Streams> streams_;
    /// For each stage: the items of each team, and then the teams that have any.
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
