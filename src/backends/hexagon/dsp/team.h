#pragma once

#include <cstdint>

namespace tenon::hexagon::dsp {

/// Holds each of some threads until all have come. Starts as zeros.
class Barrier {
public:
    void meet(uint32_t threads);

private:
    uint32_t arrived_;
    uint32_t sleepers_;
    uint32_t round_;
};

/// The threads that compute. The caller is not among them, because FastRPC gives it a small stack. Starts as zeros.
class Team {
public:
    using Job = void (*)(void* context, Team& team, uint32_t member);

    /// 0 asks for a thread for each vector unit. Fewer may start.
    void start(uint32_t threads);
    void stop();
    uint32_t size() const { return size_; }

    /// Returns when every member has done the job.
    void run(Job job, void* context);

    /// For members: waits for the others.
    void meet() { between_phases_.meet(size_); }

private:
    static constexpr uint32_t most_threads = 16;

    struct Member {
        Team* team;
        unsigned thread;
        void* stack;
    };

    static void work(void* member);
    void announce(Job job, void* context);

    Member members_[most_threads];
    uint32_t size_;
    Barrier between_phases_;
    /// Null tells the members to end.
    Job job_;
    void* context_;
    uint32_t jobs_announced_;
    uint32_t still_working_;
};

}  // namespace tenon::hexagon::dsp
