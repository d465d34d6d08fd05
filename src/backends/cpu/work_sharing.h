#pragma once

#include <atomic>
#include <cstdint>

#include "base/arithmetic.h"

// What threads share during a run. Runs are numbered from 1, and nothing here is reset between those that finish: with
// many threads, writing to all these cache lines would take the caller as long as a token does.
namespace tenon::cpu {

/// One thread's share of a phase's items, in grains. Its owner takes from the front, so that it streams through
/// memory; threads that have run out take from the back.
class alignas(64) Share {
public:
    struct Range {
        uint32_t first;
        uint32_t end;
    };

    /// Grains are below 2^31.
    void assign(Range range) { whole_ = range; }
    void reset() { left_.store({}, std::memory_order_relaxed); }

    /// Takes half of what is left, so that claims are few, and those at the end are small. Empty if none is left.
    Range take(bool from_front, uint64_t run) {
        const uint32_t mark = run % 2 == 1 ? odd_run : 0;
        for (Left seen = left_.load(std::memory_order_relaxed);;) {
            const Range left = (seen.marked_end & odd_run) == mark ? Range{seen.first, seen.marked_end - mark} : whole_;
            if (left.first >= left.end) return {0, 0};
            const uint32_t count = divide_up(left.end - left.first, 2);
            const uint32_t cut = from_front ? left.first + count : left.end - count;
            const Range front{left.first, cut};
            const Range back{cut, left.end};
            const Range rest = from_front ? back : front;
            if (left_.compare_exchange_weak(seen, {rest.first, rest.end + mark}, std::memory_order_relaxed)) {
                return from_front ? front : back;
            }
        }
    }

private:
    /// What the run before left stands for the whole share.
    static constexpr uint32_t odd_run = 1U << 31;
    struct alignas(8) Left {
        uint32_t first;
        uint32_t marked_end;
    };

    Range whole_{};
    std::atomic<Left> left_{};
};

/// Counts the parts of something that is done once in each run.
class alignas(64) Progress {
public:
    void assign(int64_t parts) { parts_ = parts; }
    int64_t parts() const { return parts_; }
    void reset() { done_.store(0, std::memory_order_relaxed); }

    /// Returns whether those were the last.
    bool add(int64_t parts, uint64_t run) { return done_.fetch_add(parts) + parts == parts_ * run; }
    bool is_complete(uint64_t run) const { return done_.load() == parts_ * run; }

private:
    int64_t parts_ = 0;
    std::atomic<uint64_t> done_ = 0;
};

/// Threads count their items in teams of neighbours, and teams count themselves, so that few write to any one line
/// while others are watching it. A thread looks for work in its own team first, which is on its own node.
inline constexpr int team_size = 8;

}  // namespace tenon::cpu
