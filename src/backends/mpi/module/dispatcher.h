#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "backends/mpi/module/worker.h"

namespace tenon::mpi {

/// Rank 0's queues of commands. Each rank's commands are those of one order that all share, and a send never blocks,
/// so ranks cannot wait for each other in a circle.
class Dispatcher {
public:
    /// Is given a command's answer.
    using Receiver = std::function<void(std::span<const std::byte>)>;

    Dispatcher(Link& link, Worker& own) : link_(link), own_(own), queues_(link.size()) {}

    const Link& link() const { return link_; }
    /// Must be held for all that follows.
    std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

    /// Queues a command. Further arguments can be put in the result.
    template <class... Arguments>
    ByteWriter& tell(int rank, Command command, const Arguments&... arguments) {
        queues_[rank].commands.put(command, arguments...);
        return queues_[rank].commands;
    }
    /// For the command that was queued last.
    void on_answer(int rank, Receiver receiver) { queues_[rank].receivers.push_back(std::move(receiver)); }
    /// Waits for the answer to the command that was queued last.
    Bytes answer(int rank);

    void copy(int to_rank, Address to, int from_rank, Address from, uint64_t size);
    void exchange(ir::Transfer kind, uint64_t size, const std::vector<Party>& parties);

    /// Sends each rank its commands as one message, and then carries out rank 0's.
    void submit();
    /// Keeps the queues small while much is being written.
    void submit_if_large(int rank);
    void wait(int rank);

    Address reserve_addresses(size_t size);
    uint64_t next_program_number() { return ++programs_; }
    const device::RankTraffic& traffic(int rank) const { return queues_[rank].traffic; }

    /// Takes the lock itself. Returns false, with nothing done, if the ranks are in use. Later commands are dropped.
    bool stop_ranks();

private:
    struct Queue {
        ByteWriter commands;
        std::vector<Receiver> receivers;
        /// For each message that has had no reply yet.
        std::deque<std::vector<Receiver>> unanswered;
        device::RankTraffic traffic{};
    };

    void run_own();
    void take_reply(int rank);

    Link& link_;
    Worker& own_;
    std::mutex mutex_;
    std::vector<Queue> queues_;
    /// Whether rank 0's commands wait for another rank's.
    bool own_need_others_ = false;
    bool has_stopped_ = false;
    /// Far from anything that the host has mapped.
    Address next_address_ = Address{1} << 60;
    uint64_t programs_ = 0;
};

}  // namespace tenon::mpi
