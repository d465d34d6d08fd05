#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/floating_point.h"
#include "base/spin.h"

namespace tenon {
namespace {

// Long enough to bridge a client's work between two tokens, short enough to look idle.
constexpr auto spin_before_sleep = std::chrono::milliseconds(1);

/// The job on offer. It is one word, so that joining a job and closing it cannot cross.
struct alignas(8) Offer {
    uint32_t number = 0;
    /// Workers with a lower index may join; 0 once the job is closed.
    uint16_t threads = 0;
    uint16_t working = 0;
};

/// Keeps the client's signals away from threads started in its scope.
class BlockedSignals {
public:
    BlockedSignals() {
        sigset_t blocked;
        sigfillset(&blocked);
        for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
        pthread_sigmask(SIG_BLOCK, &blocked, &before_);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

/// Linux tends to wake a thread on the CPU of the one that woke it, above all in a virtual machine, and may leave the
/// two there for a second. So a sleeper is kept off that CPU until it is running.
class Sleeper {
public:
    Sleeper() = default;
    Sleeper(const Sleeper&) = delete;
    ~Sleeper() {
        if (own_cpus_) sched_setaffinity(0, sizeof(cpu_set_t), &*own_cpus_);
    }

    void keep_off(int cpu) {
        cpu_set_t cpus;
        if (own_cpus_ || pthread_getaffinity_np(thread_, sizeof cpus, &cpus) != 0) return;
        if (CPU_COUNT(&cpus) < 2 || !CPU_ISSET(cpu, &cpus)) return;
        own_cpus_ = cpus;
        CPU_CLR(cpu, &cpus);
        pthread_setaffinity_np(thread_, sizeof cpus, &cpus);
    }

private:
    pthread_t thread_ = pthread_self();
    std::optional<cpu_set_t> own_cpus_;
};

}  // namespace

struct ThreadPool::State {
    std::vector<int> cpus;
    bool pin_each = false;
    pid_t process = getpid();
    std::atomic_flag busy;
    std::vector<std::thread> workers;
    const std::function<void(int)>* job = nullptr;
    std::vector<Seat> seats;
    /// The thread count and placement_version that they are for.
    std::pair<int, int> seating;

    alignas(64) std::atomic<Offer> offer;
    std::atomic<bool> quitting = false;
    alignas(64) std::atomic<int> sleepers = 0;
    std::mutex mutex;
    std::condition_variable wake;
    /// By thread index; null for those that are awake. The mutex guards it.
    std::vector<Sleeper*> asleep;

    template <class Change>
    bool update_offer(Change change) {
        for (Offer seen = offer.load();;) {
            Offer changed = seen;
            if (!change(changed)) return false;
            if (offer.compare_exchange_weak(seen, changed)) return true;
        }
    }

    void pin(pthread_t worker, int index) const {
        cpu_set_t set = cpus.empty() ? process_cpus() : cpu_set_t{};
        for (size_t i = 0; i < cpus.size(); ++i) {
            if (!pin_each || i == index % cpus.size()) CPU_SET(cpus[i], &set);
        }
        pthread_setaffinity_np(worker, sizeof set, &set);
    }

    void arrange_seats(int threads) {
        const std::pair wanted(threads, placement_version());
        if (!cpus.empty() || seating == wanted) return;
        try {
            seats = place_threads(threads);
        } catch (const std::bad_alloc&) {
            seats.clear();
        }
        seating = wanted;
    }

    /// `current` is where the worker was last put, or empty if it is free.
    void take_seat(int index, std::optional<cpu_set_t>& current) const {
        if (seats.empty()) {
            if (std::exchange(current, std::nullopt)) pin(pthread_self(), index);
        } else if (!current || !CPU_EQUAL(&*current, &seats[index].cpus)) {
            current = seats[index].cpus;
            sched_setaffinity(0, sizeof(cpu_set_t), &*current);
        }
    }

    void await_job(int index, uint32_t last_job) {
        const auto ready = [&] {
            const Offer now = offer.load();
            return (now.number != last_job && index < now.threads) || quitting.load();
        };
        const auto deadline = std::chrono::steady_clock::now() + spin_before_sleep;
        for (Spin spin; std::chrono::steady_clock::now() < deadline; spin.wait()) {
            if (ready()) return;
        }
        Sleeper sleeper;
        std::unique_lock lock(mutex);
        ++sleepers;
        asleep[index] = &sleeper;
        wake.wait(lock, ready);
        asleep[index] = nullptr;
        --sleepers;
    }

    void serve(int index) {
        std::optional<cpu_set_t> seat;
        for (uint32_t last_job = 0;;) {
            await_job(index, last_job);
            if (quitting.load()) return;
            const bool joined = update_offer([&](Offer& now) {
                last_job = now.number;
                ++now.working;
                return index < now.threads;
            });
            if (!joined) continue;
            take_seat(index, seat);
            (*job)(index);
            update_offer([](Offer& now) {
                --now.working;
                return true;
            });
        }
    }

    void hire(int threads) {
        if (std::ssize(workers) + 1 >= threads) return;
        const BlockedSignals blocked;
        try {
            const std::lock_guard lock(mutex);
            asleep.resize(std::max<size_t>(asleep.size(), threads));
            while (std::ssize(workers) + 1 < threads) {
                const int index = static_cast<int>(workers.size()) + 1;
                // It inherits the caller's CPUs. To leave them by itself it would need a turn on one, which is busy.
                pin(workers.emplace_back(&State::serve, this, index).native_handle(), index);
            }
        } catch (const std::exception&) {
            // At the system's limit on threads or on memory, the job is shared among those that exist.
        }
    }

    void wake_sleepers(int threads) {
        if (sleepers.load() == 0) return;
        const std::lock_guard lock(mutex);
        const int here = sched_getcpu();
        for (int index = 1; here >= 0 && index < std::min<int64_t>(threads, std::ssize(asleep)); ++index) {
            if (asleep[index] != nullptr) asleep[index]->keep_off(here);
        }
        wake.notify_all();
    }
};

ThreadPool::ThreadPool(std::vector<int> cpus, bool pin_each) : state_(std::make_unique<State>()) {
    state_->cpus = std::move(cpus);
    state_->pin_each = pin_each;
}

ThreadPool::~ThreadPool() {
    forget_parents_workers();
    {
        const std::lock_guard lock(state_->mutex);
        state_->quitting = true;
    }
    state_->wake.notify_all();
    for (std::thread& worker : state_->workers) worker.join();
}

void ThreadPool::forget_parents_workers() {
    if (state_->process == getpid()) return;
    // Threads do not survive a fork, and their handles and locks cannot even be destroyed.
    const State* inherited = state_.release();
    state_ = std::make_unique<State>();
    state_->cpus = inherited->cpus;
    state_->pin_each = inherited->pin_each;
}

std::vector<int> ThreadPool::weights(int threads) const {
    std::vector<int> weights(threads, 1);
    if (threads > 1 && state_->cpus.empty())
        std::ranges::transform(place_threads(threads), weights.begin(), &Seat::weight);
    return weights;
}

void ThreadPool::run(int threads, const std::function<void(int)>& job) {
    const DefaultFloatingPoint mode;
    if (threads > 1) forget_parents_workers();
    State& state = *state_;
    if (threads <= 1 || state.busy.test_and_set()) {
        job(0);
        return;
    }
    state.arrange_seats(threads);
    state.hire(threads);
    state.job = &job;
    state.offer = Offer{state.offer.load().number + 1, static_cast<uint16_t>(threads), 0};
    state.wake_sleepers(threads);

    job(0);

    state.update_offer([](Offer& now) {
        now.threads = 0;
        return true;
    });
    for (Spin spin; state.offer.load().working != 0;) spin.wait();
    state.busy.clear();
}

}  // namespace tenon
