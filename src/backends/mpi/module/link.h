#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace tenon::mpi {

enum class Tag { commands, reply, tensor, heartbeat };

/// Where in a buffer each rank's bytes are.
struct Blocks {
    explicit Blocks(int ranks) : offsets(ranks), sizes(ranks) {}
    void set(int rank, size_t offset, size_t size);

    std::vector<int> offsets;
    std::vector<int> sizes;
};

/// This process's end of MPI, for any of its threads. No call blocks inside MPI, where it would keep a core busy and
/// the other threads out.
class Link {
public:
    Link();
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link();

    int rank() const { return rank_; }
    int size() const { return size_; }
    const std::string& host_of(int rank) const { return hosts_[rank]; }
    /// As in "rank 2 on node7".
    std::string name_of(int rank) const;

    /// Returns at once. Messages with one tag arrive in order.
    void send(int to, Tag tag, Bytes message);
    Bytes receive(int from, Tag tag);
    std::optional<Bytes> try_receive(int from, Tag tag);

    // All ranks must call these two, in the same order.
    std::vector<Bytes> all_gather(const Bytes& own);
    void all_to_all(const std::byte* source, const Blocks& sent, std::byte* target, const Blocks& received);

    /// MPI moves a long message only during a call. Returns whether any is still on its way.
    bool advance_sends();
    /// Whether a thread is waiting for another rank.
    bool is_waiting() const { return waiters_ > 0; }

    void leave();
    /// Ends all ranks.
    [[noreturn]] void abort(int culprit, const std::string& cause);

private:
    struct Outgoing;

    template <class Poll>
    void wait_until(Poll is_done);
    void forget_sent();

    std::mutex mutex_;
    int rank_ = 0;
    int size_ = 0;
    std::vector<std::string> hosts_;
    std::list<Outgoing> outgoing_;
    std::atomic<int> waiters_ = 0;
};

}  // namespace tenon::mpi
