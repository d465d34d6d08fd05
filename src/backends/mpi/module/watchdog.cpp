#include "backends/mpi/module/watchdog.h"

#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <utility>

namespace tenon::mpi {
namespace {

using namespace std::chrono_literals;

double seconds_on(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

double chosen_timeout() {
    const char* const text = std::getenv("TENON_RANK_TIMEOUT");
    if (text == nullptr || *text == '\0') return 10;
    char* end = nullptr;
    const double seconds = std::strtod(text, &end);
    require(*end == '\0' && seconds >= 1, "TENON_RANK_TIMEOUT is '{}', and must be a number of seconds from 1 up",
            text);
    return seconds;
}

/// Whether the process's other threads have computed, or used a disk, since it last said so.
class Progress {
public:
    bool has_grown() {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        const long blocks = usage.ru_inblock + usage.ru_oublock + usage.ru_majflt;
        const double computed = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - seconds_on(CLOCK_THREAD_CPUTIME_ID);
        // MPI's own threads wake now and then.
        constexpr double noise = 0.05;
        if (blocks == blocks_ && computed < computed_ + noise) return false;
        blocks_ = blocks;
        computed_ = computed;
        return true;
    }

private:
    long blocks_ = 0;
    double computed_ = 0;
};

}  // namespace

Watchdog::Watchdog(Link& link) : link_(link), timeout_(chosen_timeout()) {
    for (int rank = 1; link.rank() == 0 && rank < link.size(); ++rank) last_heard_[rank] = 0;
    if (link.rank() == 1) last_heard_[0] = 0;
    thread_ = std::jthread([this](const std::stop_token& token) { watch(token); });
}

void Watchdog::stop() {
    thread_ = {};
    send_beat(true);
    for (const auto& [rank, heard] : last_heard_) {
        while (link_.receive(rank, Tag::heartbeat).empty()) {
        }
    }
}

void Watchdog::send_beat(bool is_last) {
    if (link_.size() > 1) link_.send(link_.rank() == 0 ? 1 : 0, Tag::heartbeat, Bytes(is_last ? 1 : 0));
}

void Watchdog::listen(double now) {
    std::vector<int> stopped;
    for (auto& [rank, heard] : last_heard_) {
        while (const std::optional<Bytes> beat = link_.try_receive(rank, Tag::heartbeat)) {
            heard = now;
            if (!beat->empty()) stopped.push_back(rank);
        }
        if (now - heard <= timeout_) continue;
        link_.abort(rank, format("it has been silent for {} s: it has died or stopped, or the network has. "
                                 "TENON_RANK_TIMEOUT sets how long to wait.",
                                 timeout_));
    }
    for (const int rank : stopped) last_heard_.erase(rank);
}

void Watchdog::watch(const std::stop_token& stop) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);

    constexpr double beat = 0.25;
    // A GPU shows no sign of life during a long kernel.
    const double patience = 3 * timeout_;
    // Only the time for which this process ran, so that a job can be suspended and resumed.
    double now = 0;
    double last_beat = seconds_on(CLOCK_MONOTONIC);
    double last_progress = 0;
    Progress progress;

    while (!stop.stop_requested()) {
        // A thread that waits is inside MPI often enough.
        std::this_thread::sleep_for(!link_.is_waiting() && link_.advance_sends() ? 1ms : 20ms);
        const double time = seconds_on(CLOCK_MONOTONIC);
        if (time < last_beat + beat) continue;
        now += std::min(time - std::exchange(last_beat, time), 2 * beat);

        send_beat(false);
        listen(now);
        if (progress.has_grown() || !is_working_ || link_.is_waiting()) last_progress = now;
        if (now - last_progress > patience) {
            link_.abort(link_.rank(), format("it hangs: for {} s it has had work, and has neither computed nor used a "
                                             "disk. That is three times TENON_RANK_TIMEOUT.",
                                             patience));
        }
    }
}

}  // namespace tenon::mpi
