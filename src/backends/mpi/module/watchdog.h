#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "backends/mpi/module/link.h"

namespace tenon::mpi {

/// Ends the job when a rank falls silent, or is at work and gets nowhere. Rank 0 listens to all others, and rank 1 to
/// rank 0. Its thread also keeps messages moving while the rank computes.
class Watchdog {
public:
    /// Throws if TENON_RANK_TIMEOUT is no number of seconds.
    explicit Watchdog(Link& link);

    void set_working(bool is_working) { is_working_ = is_working; }
    /// Every rank must call it. It takes the last heartbeats, since MPI must end with no message unread.
    void stop();

private:
    void send_beat(bool is_last);
    void listen(double now);
    void watch(const std::stop_token& stop);

    Link& link_;
    double timeout_;
    std::atomic<bool> is_working_ = false;
    /// For each rank that this one listens to and that has not stopped: when it was last heard.
    std::map<int, double> last_heard_;
    std::jthread thread_;
};

}  // namespace tenon::mpi
